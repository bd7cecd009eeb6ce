#pragma once

#include <map>
#include <vector>

#include "model/pool.h"
#include "sched/scheduler.h"

namespace berth::sched {

// A worker that a pool could rent, as it would be when it joins.
Node imaginary_worker(const PoolSettings& pool, int tier, const WorkerSpec& server, Time now);

struct Vacancy {
    Node worker;
    int most = 0;  // how many more of it the pool may have
};

struct Demand {
    struct Seat {
        size_t pool = 0;
        int worker = 0;  // which of that pool's further workers
    };

    std::vector<int> workers;  // by pool
    std::map<JobId, Seat> seats;
};

// Offers imaginary workers to a copy of the real scheduler, pool by pool, and counts those that it puts to work.
Demand measure_demand(Scheduler scheduler, const std::vector<Vacancy>& pools, Time now);

}  // namespace berth::sched
