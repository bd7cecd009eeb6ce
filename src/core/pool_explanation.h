#pragma once

#include "core/jobs.h"

namespace berth::core {

// Adds what the pools mean for a waiting job.
void add_pools_to(Why& why, State& state, const sched::Shape& shape, JobId job);

}  // namespace berth::core
