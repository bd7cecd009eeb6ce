// When jobs will start and end, if each lasts as long as expected and nothing else is submitted.
//
// It runs a copy of the real scheduler on a virtual clock, so it knows of shares, gangs, quotas, reservations and
// downtime without a word about them here. It does not know of workers that have yet to join or to be rented.
#pragma once

#include <functional>

#include "base/id_set.h"
#include "sched/scheduler.h"

namespace berth::sched {

// What a queued job waits for before the scheduler hears of it.
struct Gate {
    IdRanges after;
    std::optional<int64_t> distance_to_parent;  // With --after-each, it is added to the job's id.
    std::optional<Time> not_before;
};

// The state that a forecast starts from. Making it copies the fleet and the ranges of unfinished ids, but no queue.
class Outset {
public:
    // Each run in `deferred` has a gate. Only if there are any does `unfinished` matter.
    Outset(Scheduler scheduler, Queue deferred, IdSet unfinished, Time now);

    // Once it is made, another thread may forecast from it while the original scheduler goes on changing. The two
    // share their trees, and neither writes to a branch for as long as this object also holds it.
    const Scheduler scheduler;
    const Queue deferred;
    const IdSet unfinished;
    const Time now;
};

struct ExpectedCard {
    std::string worker;
    int index = 0;
    Share share = 0;
};

struct Estimate {
    std::optional<Time> start;  // A job that was already running has none.
    std::optional<Time> end;
    std::vector<ExpectedCard> cards;  // It gets these at that start.
};

constexpr int64_t most_jobs_in_a_forecast = 10'000;

struct Forecast {
    Time made_at;
    JobId last_job = 0;  // The server notes here which jobs it knew then.
    std::map<JobId, Estimate> estimates;
    bool is_cut_short = false;  // Otherwise a job that has no estimate would never start.
    int64_t jobs_started = 0;
    std::vector<JobId> endless;  // Nothing is known of how long these last, so they never made room.
};

// It stops early once `is_enough` says so.
Forecast forecast(const Outset& outset, const std::function<bool(const Forecast&)>& is_enough = nullptr);

}  // namespace berth::sched
