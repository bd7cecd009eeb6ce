#pragma once

#include <map>
#include <random>
#include <set>

#include "sched/accounts.h"
#include "sched/queue.h"
#include "sched/ranking.h"

namespace berth::sched {

struct Start {
    LaunchId launch;
    std::string worker;
    Claim claim;
};

struct Preemption {
    LaunchId victim;
    JobId for_job = 0;
};

struct Decisions {
    std::vector<Start> starts;
    std::vector<Preemption> preemptions;
};

// State and a time in, decisions out: no I/O, clock or randomness of its own. A copy answers "what if".
class Scheduler {
public:
    Scheduler(Policy policy, uint64_t seed) : policy_(std::move(policy)), random_(seed) {}

    void set_policy(Policy policy);
    void put_worker(WorkerSpec spec, WorkerState state, std::optional<Lease> lease = {});
    void remove_worker(const std::string& name);  // it must have no tenants
    void set_readings(const std::string& worker, std::vector<CardReading> readings);

    void note_submission(const Request& request, int64_t jobs) { mix_.note(request, jobs); }
    void enqueue(const Shape& shape, const Waiting& jobs) { queue_.add(shape, jobs); }
    void dequeue(const Shape& shape, IdRange ids);

    // A claim counts from occupy(), which schedule() calls for its own starts, until vacate().
    void occupy(const std::string& worker, Tenant tenant);
    void vacate(const std::string& worker, LaunchId launch, Time now);
    void mark_stopping(const std::string& worker, LaunchId launch);
    void restore_use(const std::string& user, PastUse use) { accounts_.restore(user, use); }

    // Starts every job that can start. Afterwards no queued job fits any worker now.
    Decisions schedule(Time now);

    // The same, but it neither reserves nor preempts.
    Decisions fill(Time now);

    Ask ask(const Shape& shape, Time now, JobId job = 0) const {
        return {shape, policy_, now, job, policy_.gpu_packing == Packing::adaptive ? &mix_ : nullptr};
    }

    // A worker's answer, with quotas and throttles. Dispatch and every explanation go through here.
    Assessment judge(const Node& node, const Ask& ask) const;

    // The limit that holds the job back on every worker.
    std::optional<Limit> limit_on(const Ask& ask) const;

    bool holds_room_for(JobId job) const { return holders_.contains(job); }
    bool has_waiting_jobs() const { return !queue_.lines().empty() || !holders_.empty(); }
    const Policy& policy() const { return policy_; }
    const Fleet& fleet() const { return fleet_; }
    const Queue& queue() const { return queue_; }
    const Accounts& accounts() const { return accounts_; }

private:
    class Pass;

    // A job for which room is held. It stands outside its line while that lasts.
    struct Holder {
        Shape shape;
        Waiting job;
        NodeId node = 0;
        bool preempts = false;
    };

    // A cache, which a copy of the scheduler starts without.
    struct Rankings : std::map<Shape, Ranking> {
        Rankings() = default;
        Rankings(const Rankings& /*other*/) : map() {}  // NOLINT(bugprone-copy-constructor-init)
        Rankings& operator=(const Rankings&) = delete;
    };

    std::optional<Limit> limit_on(const Ask& ask, Share share) const;
    const Hold& hold_of(JobId job) const;
    void hold_room(const Shape& shape, const Waiting& job, NodeId node, Hold hold);
    void release_room(JobId job);
    void requeue_holder(JobId job);
    double draw_ticket();

    Policy policy_;
    Fleet fleet_;
    Queue queue_;
    Accounts accounts_;
    Mix mix_;
    std::map<JobId, Holder> holders_;
    Rankings rankings_;
    std::multiset<int> preemptible_priorities_;
    int64_t turn_ = 0;
    Time last_pass_;
    double lottery_clock_ = 0;
    std::mt19937_64 random_;
};

}  // namespace berth::sched
