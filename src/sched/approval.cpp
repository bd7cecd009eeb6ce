#include "sched/approval.h"

namespace berth::sched {
namespace {

Share held_at_once(const Application& application) {
    const Batch& batch = application.batch;
    const int64_t jobs =
        batch.max_running > 0 ? std::min<int64_t>(batch.max_running, batch.ids.size()) : batch.ids.size();
    return scale(application.share_of_one_job * application.request.node_count(), jobs, 1);
}

bool holds(const ApprovalRule& rule, const Application& application) {
    const Request& request = application.request;
    if (rule.gpus_over && held_at_once(application) <= *rule.gpus_over) return false;
    if (rule.time_over && request.time && *request.time <= *rule.time_over / std::max(1, request.slices))
        return false;  // no limit is over any
    if (!rule.pool.empty() && !contains(application.pools, rule.pool)) return false;
    if (!rule.user.empty() && rule.user != "*" && rule.user != request.user) return false;
    return rule.via.empty() || rule.via == application.batch.via;
}

std::string conditions_of(const ApprovalRule& rule) {
    Strings conditions;
    if (rule.gpus_over) conditions.push_back("gpus_over = " + format_share(*rule.gpus_over));
    if (rule.time_over) conditions.push_back("time_over = " + format_duration(*rule.time_over));
    if (!rule.pool.empty()) conditions.push_back("pool = " + rule.pool);
    if (!rule.user.empty()) conditions.push_back("user = " + rule.user);
    if (!rule.via.empty()) conditions.push_back("via = " + rule.via);
    return conditions.empty() ? "every job" : join(conditions, ", ");
}

}  // namespace

std::optional<PendingApproval> approval_needed(const std::vector<ApprovalRule>& rules, const Application& application,
                                               Time now) {
    for (const ApprovalRule& rule : rules) {
        if (holds(rule, application)) return PendingApproval{conditions_of(rule), now + rule.expires};
    }
    return std::nullopt;
}

}  // namespace berth::sched
