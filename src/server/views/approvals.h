#pragma once

#include "api/views.h"
#include "server/core/state.h"

namespace berth::views {

// Consecutive jobs of a batch that wait for the same decision.
struct ApprovalView {
    JobId first_id = 0;
    JobId last_id = 0;
    std::string rule;
    Time expires_at;
    api::JobView job;                      // the first
    std::optional<std::string> rejection;  // an earlier one, after which they were retried
    double total_gpus = 0;                 // They ask for so many cards together.
    std::optional<std::string> obstacle;   // It says why they could not run even if they were approved.
};
BOOST_DESCRIBE_STRUCT(ApprovalView, (), (first_id, last_id, rule, expires_at, job, rejection, total_gpus, obstacle))

// Oldest first. `next` is where to go on from, if there are more.
std::vector<ApprovalView> view_approvals(const core::State& state, JobId from, int64_t limit,
                                         std::optional<JobId>& next);

int64_t count_awaiting_approval(const core::State& state);

}  // namespace berth::views
