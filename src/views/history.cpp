#include "views/history.h"

namespace berth::views {

api::History view_history(const core::State& state, const core::Caller& caller, JobId from,
                          std::optional<JobId>& next) {
    constexpr int64_t runs_per_page = 2000;
    api::History history;
    for (const auto& [id, node] : state.scheduler().fleet().nodes()) {
        if (node.spec.pool.empty() && from == 1) history.workers.push_back(node.spec);
    }
    const auto runs = state.store().jobs({from, last_possible_id}, runs_per_page);
    for (const Job& job : runs) {
        const auto batch = state.jobs.batch(job.batch);
        if (!job.end || job.attempts.empty() || (!caller.admin && batch->request.user != caller.user)) continue;
        const Attempt& attempt = job.attempts.back();
        history.jobs.push_back({job.id(), request_of(job, *batch), job.batch, batch->max_running,
                                std::min(job.queued_at, attempt.started_at),
                                attempt.outcome.value().at.value() - attempt.started_at});
    }
    if (std::ssize(runs) == runs_per_page) next = runs.back().ids.last + 1;
    return history;
}

}  // namespace berth::views
