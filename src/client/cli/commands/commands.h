// Every command of the binary, in groups that are each one file of this folder.
#pragma once

#include "client/flags/command.h"

namespace berth::cli {

Commands submit_commands();
Commands job_commands();
Commands result_commands();
Commands action_commands();
Commands visit_commands();
Commands pull_commands();
Commands diff_commands();
Commands fleet_commands();
Commands usage_commands();
Commands token_commands();
Commands server_commands();
Commands sim_commands();
Commands worker_commands();
Commands tool_commands();

// In the order of `berth --help`.
Commands all_commands();

// The group that has the command of that name, and its subcommands. It is empty if there is no such command.
Commands group_of(const std::string& name);

}  // namespace berth::cli
