#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/policy.h"
#include "model/request.h"
#include "model/suspicion.h"
#include "model/worker.h"

namespace berth::sched {

struct CardLoad {
    Share jobs = 0;
    Share foreign = 0;
    Share desktop = 0;           // This is a part of `foreign`.
    bool has_outsiders = false;  // A process outside berth computes on it.
    bool is_barred = false;      // to the job that asks
};

// What is taken of a worker. `cards` runs parallel to the worker's cards.
struct Load {
    Millicpus millicpus = 0;
    Bytes mem = 0;
    std::vector<CardLoad> cards;
    int jobs = 0;
    Bytes launch_bytes = 0;
};

// The launches of all of a worker's jobs may have to be sent at once, so their size is limited too.
constexpr Bytes most_launch_bytes_on_a_worker = 64 * mebibyte;

struct Turn;

// An attempt, or one part of it, that has claimed room on a worker.
struct RunningAttempt {
    LaunchId launch;
    int rank = 0;
    int nodes = 1;
    JobId batch = 0;
    Claim claim;
    std::string user;
    std::string project;
    std::string probe;
    int priority = 0;
    bool preemptible = false;
    bool is_service = false;
    bool stopping = false;
    Time started_at;
    std::optional<Time> ends_by;
    std::vector<Share> footprint;        // by card: the larger of its claim and its measured use
    std::shared_ptr<const Turn> origin;  // This is the job as it stood in the queue. An orphan has none.

    // The same for all the parts of an attempt.
    LaunchId first_launch() const { return {launch.job, launch.number - rank}; }
};

RunningAttempt make_attempt(LaunchId launch, int rank, JobId batch, const Request& request, Claim claim,
                            Time started_at);

// Room that is kept for a waiting job while the jobs in its way end. A gang has one on each of its workers.
struct Reservation {
    JobId job = 0;
    int priority = 0;
    Claim claim;
    std::vector<LaunchId> in_the_way;
    std::optional<Time> expected_start;
    bool preempts = false;
};

// The terms of a worker that a pool rents.
struct AllocationTerms {
    int tier = 1;  // fixed workers are tier 0 and fill first
    WorkerChoice choice = WorkerChoice::recently_idle;
    std::optional<Time> ends_at;
    Duration min_remaining{};             // with less time left than this, it takes no job
    std::optional<Duration> usable_time;  // how long a job could run in a fresh allocation

    bool operator==(const AllocationTerms&) const = default;
};

// A card, or a whole worker, on which the jobs of one batch keep failing.
struct KeepOff {
    IdRange jobs;
    std::string uuid;  // It is empty for the whole worker.
    int failures = 0;
    Time since;                 // One of the jobs that has started there since then is trying it out.
    std::optional<Time> until;  // Without it, one job at a time may try.
    bool admits_retries = false;

    bool operator==(const KeepOff&) const = default;
};

// A worker as the scheduler sees it.
struct Node {
    WorkerSpec spec;
    WorkerState state = WorkerState::online;
    std::optional<AllocationTerms> terms;
    std::optional<Downtime> downtime;
    std::vector<CardReading> readings;
    std::map<std::string, Suspicion> suspicions;  // by the card's UUID
    std::multimap<JobId, KeepOff> keep_offs;      // by batch
    std::vector<RunningAttempt> attempts;         // oldest first
    std::vector<Reservation> reservations;
    Load load;  // kept by recount()

    Time freed_at;  // when an attempt last left it

    int64_t last_chosen = 0;  // turns for worker_choice; 0 is never
    int64_t last_freed = 0;
    double ticket = 0;

    WorkerState state_at(Time now) const {
        return state == WorkerState::online && downtime && downtime->is_under_way(now) ? WorkerState::draining : state;
    }

    // Rebuilds the ledger from the claims and the readings.
    void recount();

    Load empty_load() const;
    Load foreign_load() const;
    Load load_without(std::span<const LaunchId> gone) const;
    void add_claim(Load& to, const Claim& claim) const;

    const CardReading* reading_of(const Card& card) const;
    const RunningAttempt* attempt(LaunchId launch) const;
    std::optional<size_t> position_of(const CardClaim& claim) const;
};

std::optional<Bytes> measured_use(const CardReading* reading, LaunchId launch);

// The part of a card that `bytes` take, at least one unit. It exceeds a whole card if they do not fit.
Share share_of(const Card& card, Bytes bytes);

}  // namespace berth::sched
