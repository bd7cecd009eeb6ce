#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "model/pool.h"

namespace berth::pool {

// What the backend last said of an allocation. `submitting` is before it has said anything.
BOOST_DEFINE_ENUM_CLASS(Phase, submitting, pending, running, ending, ended)

// One rented worker. Those of a gang share the backend's allocation, if it has such.
struct Allocation {
    int64_t number = 0;  // unique on a server; a higher one is newer
    std::string id;      // the backend's
    Phase phase = Phase::submitting;
    std::string status;  // in the backend's words
    Time submitted_at;
    bool joined = false;
    bool left = false;         // its worker has gone, or was sent away
    bool cancelling = false;   // chosen for scale-down; on disk before the backend hears of it
    bool giving_back = false;  // to be ended whatever its state
    bool outdated = false;     // The config asks for another kind of worker now.

    IdRange gang;                // the numbers of the workers that were rented together; empty if it is alone
    bool awaits_others = false;  // of those, some have yet to join

    // Not stored, so after a restart a cancel is done again, which also undoes its hold.
    bool cancel_done = false;
    int times_unlisted = 0;
    Duration seen_running_for{};  // a tick for each listing, so not while the server was away or asleep

    bool is_given_up() const { return left || cancelling || giving_back || phase == Phase::ending; }
    bool is_leaving() const { return is_given_up() || outdated; }
    bool is_on_its_way() const { return (!joined || awaits_others) && !is_leaving(); }
    bool is_live() const { return joined && !awaits_others && !is_leaving(); }
    bool is_in_a_gang() const { return gang.size() > 1; }
};
BOOST_DESCRIBE_STRUCT(Allocation, (),
                      (number, id, phase, status, submitted_at, joined, left, cancelling, giving_back, gang,
                       awaits_others, outdated))

// All that the server keeps of one pool.
struct PoolRecord {
    PoolSettings settings;
    std::vector<Allocation> allocations;  // oldest first
    bool retired = false;                 // gone from the config, and giving everything back
    int failures = 0;                     // in a row
    int passing_troubles = 0;             // likewise; they slow the pool down, but never pause it
    bool last_failure_was_after_joining = false;
    bool paused = false;
    std::optional<Time> retry_at;  // set from a failure until a worker joins
    std::string error;

    std::string worker_name(int64_t number) const { return fmt::format("{}-{}", settings.name, number); }
    std::optional<int64_t> number_of(std::string_view worker) const;
    Allocation* find(int64_t number);
    // Those of the gang that are still there.
    std::span<Allocation> members_of(IdRange gang);
    const Allocation* allocation_of(std::string_view worker) const;

    // "Slurm job 812"
    std::string title(const Allocation& allocation) const;
};
BOOST_DESCRIBE_STRUCT(PoolRecord, (),
                      (settings, allocations, retired, failures, last_failure_was_after_joining, paused, retry_at,
                       error))

}  // namespace berth::pool
