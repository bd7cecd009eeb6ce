#include "client/cli/commands/commands.h"

#include <array>

namespace berth::cli {
namespace {

constexpr std::array groups{submit_commands, job_commands,  result_commands, action_commands, visit_commands,
                            pull_commands,   diff_commands, fleet_commands,  usage_commands,  token_commands,
                            server_commands, sim_commands,  worker_commands, tool_commands};

}  // namespace

Commands all_commands() {
    Commands commands;
    for (const auto& group : groups) std::ranges::move(group(), std::back_inserter(commands));
    return commands;
}

Commands group_of(const std::string& name) {
    for (const auto& group : groups) {
        if (Commands commands = group(); std::ranges::count(commands, name, &Command::name) > 0) return commands;
    }
    return {};
}

}  // namespace berth::cli
