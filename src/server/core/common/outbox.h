#pragma once

#include "api/protocol.h"
#include "base/id_set.h"
#include "pool/planner.h"
#include "server/core/common/sessions.h"

#include <set>

namespace berth::core {

struct PoolCall {
    PoolSettings settings;
    std::optional<pool::Orders> orders;  // none: list
};

// What must not happen before the open transaction is on disk.
struct Outbox {
    std::vector<std::pair<SessionId, api::ToWorker>> messages;
    int launches = 0;  // among the messages
    Bytes launch_bytes = 0;
    std::vector<SessionId> closes;
    std::vector<PoolCall> pool_calls;
    bool has_events = false;
    bool has_due_hooks = false;
    bool has_holdings_to_measure = false;
    IdSet changed_jobs;  // or their input
    Strings callbacks;   // their keys
    std::vector<LaunchId> pruned_launches;
    std::map<JobId, std::string> pruned_snapshots;                      // the batches that had one, with their users
    std::set<std::string> workers_to_tidy;                              // they may have workspaces of pruned batches
    std::vector<std::pair<std::string, int64_t>> departed_allocations;  // by pool and number
};

}  // namespace berth::core
