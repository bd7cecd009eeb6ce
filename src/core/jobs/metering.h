#pragma once

#include <string>
#include <vector>

#include "core/jobs/table.h"

namespace berth::core {

// Adds a worker's samples to its jobs' meters, and acts on jobs that are idle or over their --mem.
void take_samples(JobTable& table, const std::string& worker, const std::vector<JobUse>& samples);
// Stores all that the meters hold, which otherwise happens every few minutes.
void save_meters(JobTable& table);

}  // namespace berth::core
