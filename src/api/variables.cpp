#include "api/variables.h"

#include <fmt/core.h>

#include <array>

namespace berth::api {
namespace {

constexpr auto own_names = std::to_array<std::string_view>({"BERTH_JOIN",           "BERTH_SERVER",
                                                            "BERTH_DAEMON",         defaulted_variable,
                                                            "BERTH_JOB_ID",         "BERTH_ATTEMPT",
                                                            "BERTH_WORKER",         "BERTH_WORKER_DEVICES",
                                                            "BERTH_INDEX",          "BERTH_NUM_GPUS",
                                                            "BERTH_GPU_SHARE",      "BERTH_VRAM_BYTES",
                                                            "BERTH_CHECKPOINT_DIR", "BERTH_WORKSPACE",
                                                            "BERTH_RESULTS",        "BERTH_PORT",
                                                            "BERTH_MARKER",         "BERTH_NUM_NODES",
                                                            "BERTH_NODE_RANK",      "BERTH_NODES",
                                                            allocation_variable,    sbatch_directory_variable,
                                                            sbatch_server_variable});

bool is_own(std::string_view name, std::string_view value, const Strings& defaulted) {
    if (name.starts_with("BERTH_")) return contains(own_names, name);
    return !defaulted.empty() && contains(defaulted, fmt::format("{}={}", name, value));
}

}  // namespace

void remove_own_variables(os::Environment& environment) {
    const Strings defaulted = split(os::lookup(environment, defaulted_variable).value_or(""), ",");
    std::erase_if(environment, [&](const auto& entry) { return is_own(entry.first, entry.second, defaulted); });
}

std::vector<RawText> environment_to_submit() {
    os::Environment environment = os::own_environment();
    remove_own_variables(environment);
    // An evaluation that a training submits would otherwise wait for ever for the training's other ranks.
    if (environment.contains("TORCHELASTIC_RUN_ID")) {
        os::remove_matching(
            environment, {"TORCHELASTIC_*", "RANK", "LOCAL_RANK", "GROUP_RANK", "ROLE_RANK", "ROLE_NAME", "WORLD_SIZE",
                          "LOCAL_WORLD_SIZE", "GROUP_WORLD_SIZE", "ROLE_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"});
    }
    return os::entries_of(environment);
}

}  // namespace berth::api
