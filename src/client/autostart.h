#pragma once

#include <optional>
#include <string>

#include "config/home.h"

namespace berth {

// Starts a server in the background, and returns once it serves, or has found another there. Throws its error.
void start_server(const Home& home, bool take_over = false);

// What a server that was started that way tells its starter. Anything else is an error message.
constexpr std::string_view server_is_ready = "ready";
constexpr std::string_view server_is_not_alone = "another";

// Why a server started from here would be killed along with this login or allocation, if it would.
std::optional<std::string> logout_risk();

// Where `berth server install` puts its unit.
os::Path user_unit_file();

}  // namespace berth
