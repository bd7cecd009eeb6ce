#pragma once

#include <string>
#include <string_view>

namespace berth {

std::string sha256_hex(std::string_view bytes);
// Whether it has the form of what that gives.
bool is_digest(std::string_view text);

}  // namespace berth
