#pragma once

#include <optional>

#include "model/batch.h"
#include "model/policy.h"

namespace berth::sched {

// What approval rules look at. A batch is judged by what it can hold at once.
struct Application {
    const Request& request;
    const Batch& batch;
    Share share_of_one_job = 0;  // on each of its nodes
    Strings pools;               // those that could run it
};

// The first rule that holds the application.
std::optional<PendingApproval> approval_needed(const std::vector<ApprovalRule>& rules, const Application& application,
                                               Time now);

}  // namespace berth::sched
