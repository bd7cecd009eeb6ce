#pragma once

#include "cli/command.h"

namespace berth::cli {

std::string general_help();
std::string help_for(const Command& command);
std::string synopsis(const Command& command);

// "-f, --follow", "--tail N".
std::string spelling(const Option& option);

}  // namespace berth::cli
