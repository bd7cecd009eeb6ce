#pragma once

#include "sched/scheduler.h"

namespace berth::sched {

// Offers imaginary workers to a copy of the real scheduler, pool by pool, and counts those that it puts to work.
Demand measure_demand(Scheduler scheduler, const std::vector<Vacancy>& pools, Time now);

}  // namespace berth::sched
