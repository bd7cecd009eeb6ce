#include "os/limits.h"

#include <unistd.h>
#include <algorithm>
#include <array>

namespace berth::os {
namespace {

constexpr auto resources = std::to_array<std::pair<const char*, int>>({{"as", RLIMIT_AS},
                                                                       {"core", RLIMIT_CORE},
                                                                       {"cpu", RLIMIT_CPU},
                                                                       {"data", RLIMIT_DATA},
                                                                       {"fsize", RLIMIT_FSIZE},
                                                                       {"memlock", RLIMIT_MEMLOCK},
                                                                       {"msgqueue", RLIMIT_MSGQUEUE},
                                                                       {"nice", RLIMIT_NICE},
                                                                       {"nofile", RLIMIT_NOFILE},
                                                                       {"nproc", RLIMIT_NPROC},
                                                                       {"rtprio", RLIMIT_RTPRIO},
                                                                       {"rttime", RLIMIT_RTTIME},
                                                                       {"sigpending", RLIMIT_SIGPENDING},
                                                                       {"stack", RLIMIT_STACK}});

SoftLimits before_raising;

}  // namespace

SoftLimits own_soft_limits() {
    SoftLimits limits;
    for (const auto& [name, resource] : resources) {
        if (rlimit limit{}; getrlimit(resource, &limit) == 0) limits[name] = static_cast<int64_t>(limit.rlim_cur);
    }
    return limits;
}

std::vector<LimitSetting> settings_for(const SoftLimits& wanted) {
    std::vector<LimitSetting> settings;
    for (const auto& [name, resource] : resources) {
        const auto soft = wanted.find(name);
        rlimit own{};
        if (soft == wanted.end() || getrlimit(resource, &own) != 0) continue;
        // A login may lock only a few megabytes, which is too little for NCCL.
        const rlim_t least = resource == RLIMIT_MEMLOCK ? own.rlim_cur : 0;
        const rlim_t allowed = std::clamp(static_cast<rlim_t>(soft->second), least, own.rlim_max);
        if (allowed != own.rlim_cur) settings.push_back({resource, {allowed, own.rlim_max}});
    }
    return settings;
}

void raise_file_limit() {
    rlimit limit{};
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    before_raising["nofile"] = static_cast<int64_t>(limit.rlim_cur);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

int64_t file_limit() {
    return sysconf(_SC_OPEN_MAX);
}

SoftLimits limits_before_raising() {
    return before_raising;
}

}  // namespace berth::os
