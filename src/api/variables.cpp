#include "api/variables.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>

namespace berth::api {
namespace {

constexpr auto own_names = std::to_array<std::string_view>(
    {"BERTH_JOIN", "BERTH_SERVER", "BERTH_DAEMON", defaulted_variable, "BERTH_JOB_ID", "BERTH_ATTEMPT", "BERTH_WORKER",
     "BERTH_WORKER_DEVICES", "BERTH_INDEX", "BERTH_NUM_GPUS", "BERTH_GPU_SHARE", "BERTH_VRAM_BYTES",
     "BERTH_CHECKPOINT_DIR", "BERTH_PORT", "BERTH_MARKER"});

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
    const Strings defaulted = split(os::variable(defaulted_variable), ",");
    std::vector<RawText> entries;
    for (char** next = environ; *next != nullptr; ++next) {
        const std::string_view entry = *next;
        const size_t equals = entry.find('=');
        if (equals != std::string_view::npos && !is_own(entry.substr(0, equals), entry.substr(equals + 1), defaulted))
            entries.push_back({std::string(entry)});
    }
    return entries;
}

}  // namespace berth::api
