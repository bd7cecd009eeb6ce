#include "server/views/approvals.h"

#include "base/json_mapping.h"
#include "server/core/jobs/waiting/explanation.h"
#include "server/views/job_views.h"
#include "server/views/page_budget.h"

namespace berth::views {
namespace {

IdRanges candidates(const core::State& state) {
    IdRanges ranges;
    for (const auto& [deadline, ids] : state.jobs.deadlines().of(core::Due::approval_expiry)) {
        if (state.jobs.unfinished().overlaps(ids)) ranges.push_back(ids);
    }
    return normalised(std::move(ranges));
}

}  // namespace

std::vector<ApprovalView> view_approvals(const core::State& state, JobId from, int64_t limit,
                                         std::optional<JobId>& next) {
    std::vector<ApprovalView> views;
    PageBudget budget;
    for (const IdRange candidate : candidates(state)) {
        for (IdRange ids = candidate.within({from, last_possible_id}); ids.size() > 0;) {
            const auto runs = state.store().jobs(ids, 1, {JobState::held});
            if (runs.empty()) break;
            const Job& run = runs.front();
            ids.first = run.ids.last + 1;
            if (!run.approval) continue;
            if (std::ssize(views) == limit || budget.is_spent()) {
                next = run.id();
                return views;
            }
            views.push_back({run.ids.first, run.ids.last, run.approval->rule, run.approval->expires_at,
                             view_job(state, {}, run.id()), unless_empty(run.rejection)});
            ApprovalView& view = views.back();
            view.total_gpus = view.job.request.gpus * view.job.num_nodes * static_cast<double>(run.ids.size());
            if (const auto why = core::explain_if_unschedulable(state.jobs, run, *state.jobs.batch(run.batch)))
                view.obstacle = why->summary;
            budget.spend(*state.jobs.batch(run.batch), run, views.back().job);
        }
    }
    return views;
}

int64_t count_awaiting_approval(const core::State& state) {
    int64_t count = 0;
    for (const IdRange ids : candidates(state)) {
        state.jobs.each_run(ids, {JobState::held}, [&](const Job& run) { count += run.approval ? run.ids.size() : 0; });
    }
    return count;
}

}  // namespace berth::views

BERTH_JSON(std::vector<berth::views::ApprovalView>);
