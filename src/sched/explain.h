#pragma once

#include "model/why.h"
#include "sched/scheduler.h"

namespace berth::sched {

// Why a queued job of that shape does not run, from the same answers that dispatch acts on.
// `job` is 0 for one that is not queued yet.
Why explain(const Scheduler& scheduler, const Shape& shape, JobId job, Time now);

void explain_limit(Why& why, const Limit& limit);

}  // namespace berth::sched
