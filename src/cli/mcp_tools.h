// What an agent may do. There is no tool to approve, release or edit: those are left to people.
#pragma once

#include <stop_token>

#include "cli/command.h"

namespace berth::cli::mcp {

enum class Kind { text, integer, flag, list };

struct Parameter {
    std::string name;  // as a flag is spelled; an agent sees '_' for '-'
    Kind kind = Kind::text;
    std::string help;
    bool required = false;
};

struct Tool {
    std::string name;
    std::string description;
    std::vector<Parameter> parameters;
    std::string (*call)(const Arguments& arguments, const std::stop_token& abandoned) = nullptr;
    bool read_only = true;
};

const std::vector<Tool>& tools();

}  // namespace berth::cli::mcp
