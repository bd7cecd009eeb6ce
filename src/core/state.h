#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <set>

#include "api/protocol.h"
#include "base/id_set.h"
#include "config/config.h"
#include "core/watches.h"
#include "pool/planner.h"
#include "sched/demand.h"
#include "store/store.h"

namespace berth::core {

using SessionId = int64_t;

struct Caller {
    std::string user;
    bool admin = false;
};

// What is fixed for the life of a server.
struct Identity {
    std::string id;
    WorkerSpec machine;  // its host, account and architecture
    std::string checkpoint_root;
};

// A worker that the server knows.
struct Member {
    WorkerRecord record;
    std::optional<SessionId> session;
    std::string epoch;
    Duration silence{};  // only time that the server was there to observe
    std::optional<Time> ends_at;
    std::optional<Duration> idle_timeout;
    Time idle_since;
    bool has_run_a_job = false;
    bool leaving = false;
    std::optional<bool> cards_wanted;              // as it was last told
    std::map<LaunchId, api::InputProgress> input;  // of its jobs that are being fed
    std::set<LaunchId> orphans;                    // launches that it still holds although their jobs have moved on
};

struct Pool {
    pool::Books books;
    bool busy = false;  // a backend call is under way
    Time polled_at;
    std::string outage;  // why the last listing failed
};

struct PoolCall {
    PoolSettings settings;
    std::optional<pool::Orders> orders;  // none: list
};

// What must not happen before the open transaction is on disk.
struct Outbox {
    std::vector<std::pair<SessionId, api::ToWorker>> messages;
    std::vector<SessionId> closes;
    std::vector<PoolCall> pool_calls;
    bool has_events = false;
    IdSet changed_jobs;
    IdRanges ended_jobs;
    std::vector<LaunchId> pruned_launches;
    std::vector<std::pair<std::string, int64_t>> departed_allocations;  // by pool and number
};

using Tally = std::array<int64_t, 6>;  // jobs by JobState

// All that the server knows. Jobs themselves live in the store; this holds the indexes that the rules need.
// It can always be rebuilt from the store and from what workers say when they reconnect.
struct State {
    const Config& config;
    const Identity& identity;
    store::Store& store;
    Time now;
    sched::Scheduler scheduler;

    JobId last_id = 0;
    IdSet unfinished;
    std::map<JobId, Tally> live_batches;
    std::map<JobId, std::shared_ptr<const Batch>> batch_cache;
    std::pair<JobId, Context> context_cache;

    Watches dependants;
    std::deque<std::pair<IdRange, JobState>> just_ended;  // their dependants have yet to be looked at
    std::multimap<Time, IdRange> approval_deadlines;
    std::set<JobId> auto_batches;  // those with --vram auto
    std::map<JobId, Time> probe_deadlines;
    std::set<JobId> refused_batches;
    std::multimap<Time, JobId> fault_deadlines;  // when to forgive a batch's worker_fault refusals

    std::map<std::string, Member> workers;
    std::map<SessionId, std::string> sessions;
    std::map<std::string, Pool> pools;
    std::optional<sched::Demand> demand;  // since the last pass

    bool needs_pass = true;
    bool rules_changed = true;  // waiting jobs have yet to be held against the approval rules
    bool stopping = false;      // nothing more is started
    Time heartbeat_at;
    Time prune_at;
    Outbox outbox;
};

}  // namespace berth::core
