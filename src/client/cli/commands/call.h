// How the Python module runs a command: it sends the name and its keyword arguments as JSON on standard input. Only
// this side knows which flags there are and how their values are written, so a new flag needs no change there.
#pragma once

#include "client/flags/command.h"

namespace berth::cli {

struct Call {
    Command command;
    Arguments arguments;
    std::optional<std::string> input;  // It is the job list of --stdin.
    bool merges_streams = false;
};

Call parse_call(std::string_view request);

// A failure is the last line on standard error, as a JSON object with `code` and `message`.
int run_call(const Arguments& arguments);

}  // namespace berth::cli
