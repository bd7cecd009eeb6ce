// What the scheduler knows of workers that are not there yet, but that a pool could rent.
#pragma once

#include <map>

#include "model/pool.h"
#include "model/reason.h"
#include "sched/node.h"

namespace berth::sched {

// A worker that a pool could rent, as it would be when it joins.
Node imaginary_worker(const PoolSettings& pool, int tier, const WorkerSpec& server, Time now);

struct Vacancy {
    Node worker;
    int most = 0;  // how many more of it the pool may have
};

// How many further workers the queue would fill, and which job would go to which.
struct Demand {
    struct Seat {
        size_t pool = 0;
        int worker = 0;  // which of that pool's further workers; for a gang, the last
        std::vector<Claim> claims;
    };

    std::vector<int> workers;             // by pool
    std::vector<std::vector<int>> gangs;  // by pool: how many of those workers each gang needs at once
    std::vector<int> top_ups;             // by pool: how many the first gang needs beside the live ones
    std::map<JobId, Seat> seats;
};

// What a pool tells a job that its workers would fit.
struct PoolAnswer {
    Reason reason = Reason::pool_pending;
    std::string detail;
};

struct PoolOffer {
    PoolSettings settings;
    int vacancies = 0;
    int vacancies_once_resumed = 0;
    Strings live_workers;
    std::vector<PoolAnswer> on_their_way;  // for the jobs of each worker that it has asked for, first to come first
    PoolAnswer beyond_those;               // for a job that needs one more
    PoolAnswer when_full;                  // for a job that max_workers leaves out
};

}  // namespace berth::sched
