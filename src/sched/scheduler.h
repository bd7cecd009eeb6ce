// Decides which waiting job starts where, which job is preempted, and what room is reserved.
//
// It has no I/O and no clock, and its choices come from a seed. So a copy of it can answer "what if", which is how
// `why`, --dry-run, a pool's demand and `berth sim` all get the very answer that a real pass would give. A second,
// simpler model for explanations was rejected, since the two would drift apart and `why` would then lie.
#pragma once

#include <map>
#include <random>
#include <set>

#include "sched/accounts.h"
#include "sched/pool_offer.h"
#include "sched/queue.h"
#include "sched/ranking.h"
#include "sched/room.h"

namespace berth::sched {

// The starts of a gang's parts follow one another, by rank.
struct Start {
    LaunchId launch;
    std::string worker;
    Claim claim;
    int rank = 0;
};

struct Preemption {
    LaunchId victim;
    JobId for_job = 0;  // It is 0 for a downtime.
};

struct Decisions {
    std::vector<Start> starts;
    std::vector<Preemption> preemptions;
};

// Which jobs that have only reserved room count against a quota, if their priority is no lower than the asking job's.
enum class AsStarted { preemptors, all_reservations };

// See kept_quota.cpp.
struct QuotaReservation {
    KeptQuota kept;
    Precedence precedence;
    double standing = 0;
    Time due_at;  // Before that it holds only if the job is short of quota, and only against lower priorities.
    Time good_until;
    bool is_short_of_quota = false;
    std::optional<Time> expected_start;  // A job that is sure to end before that may use the quota.
};

// State and a time in, decisions out: it has no I/O and no clock, and a seed fixes its draws. A copy answers "what if".
class Scheduler {
public:
    Scheduler(Policy policy, uint64_t seed) : policy_(std::move(policy)), random_(seed) {}

    void set_policy(Policy policy);
    void put_worker(WorkerSpec spec, WorkerState state, std::optional<AllocationTerms> terms = {});
    void remove_worker(const std::string& name);  // it must have no attempts
    void set_downtime(const std::string& worker, const std::optional<Downtime>& downtime);
    void set_readings(const std::string& worker, std::vector<CardReading> readings);
    void set_suspicion(const std::string& worker, const std::string& uuid, const std::optional<Suspicion>& suspicion);
    void set_keep_offs(const std::string& worker, JobId batch, const std::vector<KeepOff>& keep_offs);

    // In the order in which they are rented from. Rented workers run under the account and architecture of `server`.
    void set_pool_offers(std::vector<PoolOffer> offers, WorkerSpec server);

    void note_submission(const Request& request, int64_t jobs) { mix_.note(request, jobs); }
    void enqueue(const Shape& shape, Waiting jobs);
    void dequeue(const Shape& shape, IdRange ids);

    // A claim counts from occupy(), which schedule() calls for its own starts, until vacate().
    void occupy(const std::string& worker, RunningAttempt attempt);
    void vacate(const std::string& worker, LaunchId launch, Time now);
    // It marks the attempt's other parts too.
    void mark_stopping(const std::string& worker, LaunchId launch);
    // Returns the jobs that this delays, which have reserved the attempt's room.
    std::vector<JobId> set_end(const std::string& worker, LaunchId launch, std::optional<Time> ends_by, Time now);
    // As in Shape::throttled_batch.
    void set_throttled_batch(const std::string& worker, LaunchId launch, JobId batch);
    void restore_use(const std::string& user, PastUse use) { accounts_.restore(user, use); }

    // Starts every job that can start, so that afterwards no queued job fits any worker now. If it stops early, at
    // `most_starts`, it needs another pass at once.
    Decisions schedule(Time now, size_t most_starts = SIZE_MAX);

    // True if schedule() could decide anything new: the queue, a worker or the policy has changed since it last ran,
    // the clock was set back, or a reservation, a downtime or the end of a quota is due. That time is next_pass_at().
    bool needs_pass(Time now) const;
    std::optional<Time> next_pass_at() const { return next_pass_at_; }

    // Like schedule(), but it neither reserves nor preempts.
    Decisions fill(Time now, size_t most_starts = SIZE_MAX);

    // A copy in which nothing waits, and all jobs but these have ended.
    Scheduler with_only(const std::set<JobId>& jobs, Time now) const;

    Ask ask(const Shape& shape, Time now, JobId job = 0) const {
        return {shape, policy_, now, job, policy_.gpu_packing == Packing::adaptive ? &mix_ : nullptr};
    }

    // A worker's answer, with quotas and throttles. Dispatch and every explanation go through here.
    Assessment judge(const Node& node, const Ask& ask) const;

    // The limit that holds the job back on every worker.
    std::optional<Limit> limit_on(const Ask& ask) const;
    // The same, for a claim of that share on each of its nodes.
    std::optional<Limit> limit_on(const Ask& ask, Share share, AsStarted counted = AsStarted::preemptors) const;

    const std::vector<PoolOffer>& pool_offers() const { return pool_offers_; }
    std::vector<Vacancy> vacancies(Time now) const;

    // The result is good until the next change. The pool at position `resumed_pool` counts as if it were not paused.
    const Demand& demand(Time now, std::optional<size_t> resumed_pool = std::nullopt) const;

    bool has_reservation(JobId job) const { return reserved_.contains(job); }
    bool has_waiting_jobs() const { return !queue_.lines().empty() || !reserved_.empty(); }
    // The most nodes that any waiting job has.
    int largest_gang() const;
    const Policy& policy() const { return policy_; }
    const Fleet& fleet() const { return fleet_; }
    const Queue& queue() const { return queue_; }
    const Accounts& accounts() const { return accounts_; }
    const Lengths& lengths() const { return lengths_; }
    Lengths& lengths() { return lengths_; }
    bool keeps_quota(const std::string& user, JobId job) const {
        const auto found = quota_reservations_.find(user);
        return found != quota_reservations_.end() && found->second.kept.job == job;
    }

    // It grows with each change that a pass could act on.
    int64_t version() const { return fleet_.version() + queue_.version() + policy_changes_; }

private:
    class Pass;

    // A job that has a reservation. It is out of the queue while that lasts, because its answers are its own.
    struct ReservedJob {
        Shape shape;
        Waiting job;
        std::vector<NodeId> nodes;
        bool preempts = false;
    };

    // A cache, which a copy of the scheduler starts without.
    struct Rankings : std::map<Shape, Ranking> {
        Rankings() = default;
        Rankings(const Rankings& /*other*/) : map() {}  // NOLINT(bugprone-copy-constructor-init)
        Rankings& operator=(const Rankings&) = delete;
    };

    // It is good until the next call.
    const Ranking& ranking_of(const Shape& shape, Time now);
    // It is true if no quota on cards counts several users together.
    bool are_quotas_personal() const;
    std::optional<QuotaReservation> plan_quota_reservation(const Turn& turn, Time now);
    void reserve_quota_for(const std::string& user, Time now);
    void reserve_quota(Time now);
    std::vector<KeptQuota> quota_kept_from(const Ask& ask) const;

    const Reservation& reservation_of(JobId job, NodeId node) const;
    void reserve_room(const Shape& shape, const Waiting& job, Plan plan);
    void release_room(JobId job);
    void give_up_reservation(JobId job);
    double draw_ticket();

    Policy policy_;
    Fleet fleet_;
    Queue queue_;
    Accounts accounts_;
    Mix mix_;
    std::map<JobId, ReservedJob> reserved_;
    std::map<std::string, QuotaReservation> quota_reservations_;  // These are by user.
    std::set<NodeId> with_downtime_;
    Lengths lengths_;
    Rankings rankings_;
    std::multiset<int> preemptible_priorities_;
    int64_t turn_ = 0;
    int64_t policy_changes_ = 0;
    int64_t reservations_released_ = 0;
    Time last_pass_;
    std::optional<int64_t> version_after_pass_;
    std::optional<Time> next_pass_at_;
    std::vector<PoolOffer> pool_offers_;
    WorkerSpec server_;
    mutable std::map<std::optional<size_t>, Demand> demands_;  // by the pool that counts as resumed
    mutable int64_t demands_version_ = 0;
    double lottery_clock_ = 0;
    std::mt19937_64 random_;
};

}  // namespace berth::sched
