// Resource limits, as `ulimit` sets them.
#pragma once

#include <sys/resource.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace berth::os {

// By the names that prlimit(1) uses, such as "nofile". -1 is unlimited.
using SoftLimits = std::map<std::string, int64_t>;

SoftLimits own_soft_limits();

struct LimitSetting {
    int resource = 0;
    rlimit value{};
};

// What setrlimit takes to give a child those soft limits, as far as this process's hard limits allow.
std::vector<LimitSetting> settings_for(const SoftLimits& wanted);

// Raises the limit on open files. The original one is kept for jobs whose submitter stated none, since some programs
// break under a high one.
void raise_file_limit();
SoftLimits limits_before_raising();

// How many descriptors this process may have open.
int64_t file_limit();

}  // namespace berth::os
