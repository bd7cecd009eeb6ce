#pragma once

#include "model/why.h"
#include "sched/scheduler.h"

namespace berth::sched {

// Why a queued job of that shape does not run, from the same answers that a pass and the pools act on.
// `job` is 0 for one that is not queued yet.
Why explain(const Scheduler& scheduler, const Shape& shape, JobId job, Time now);

}  // namespace berth::sched
