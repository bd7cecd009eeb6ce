#pragma once

#include "model/why.h"
#include "sched/scheduler.h"

namespace berth::sched {

// Which rented worker a job would get follows only from trying the whole queue on the pools, in a copy of the
// scheduler. An answer can do without that, and then says only whether a pool could rent for the job.
enum class PoolSeat { worked_out, left_open };

// Why a queued job of that shape does not run, from the same answers that a pass and the pools act on.
// `job` is 0 for one that is not queued yet.
Why explain(const Scheduler& scheduler, const Shape& shape, JobId job, Time now, PoolSeat seat = PoolSeat::worked_out);

}  // namespace berth::sched
