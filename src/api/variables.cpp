#include "api/variables.h"

namespace berth::api {

void remove_own_variables(os::Environment& environment) {
    for (const auto& entry : split(os::lookup(environment, defaulted_variable).value_or(""), ",")) {
        const size_t equals = entry.find('=');
        const std::string name = entry.substr(0, equals);
        if (os::lookup(environment, name) == entry.substr(equals + 1)) environment.erase(name);
    }
    os::remove_matching(
        environment, {"BERTH_JOIN", "BERTH_SERVER", "BERTH_DAEMON", defaulted_variable, "BERTH_JOB_ID", "BERTH_ATTEMPT",
                      "BERTH_WORKER", "BERTH_WORKER_DEVICES", "BERTH_INDEX", "BERTH_NUM_GPUS", "BERTH_GPU_SHARE",
                      "BERTH_VRAM_BYTES", "BERTH_CHECKPOINT_DIR", "BERTH_PORT", "BERTH_MARKER"});
}

}  // namespace berth::api
