#pragma once

#include "cli/command.h"

namespace berth::cli::mcp {

// Answers Model Context Protocol messages, one a line, until standard input ends.
int serve(const Arguments& arguments);

}  // namespace berth::cli::mcp
