#include "views/usage.h"

#include "views/stored_jobs.h"

namespace berth::views {
namespace {

void add_attempt(api::UsageRow& row, const Attempt& attempt, Time since, Time now) {
    const Time end = attempt.outcome ? attempt.outcome->at.value_or(now) : now;
    if (end < since) return;
    const double hours = std::max(0.0, as_seconds(end - std::max(attempt.started_at, since))) / 3600;
    ++row.attempts;
    row.gpu_hours += hours * share_as_cards(attempt.claim.total_share());
    row.cpu_hours += hours * static_cast<double>(attempt.claim.millicpus) / 1000;
    if (attempt.use)
        row.idle_gpu_hours +=
            std::min(hours, as_seconds(attempt.use->idle) / 3600) * share_as_cards(attempt.claim.total_share());
    if (!attempt.peak_vram) return;
    row.measured_hours += hours;
    for (const CardClaim& card : attempt.claim.cards) {
        row.claimed_gib_hours += hours * static_cast<double>(card.vram) / gibibyte;
        row.used_gib_hours += hours * static_cast<double>(*attempt.peak_vram) / gibibyte;
    }
}

}  // namespace

std::vector<api::UsageRow> view_usage(const core::State& state, Time since, JobId from, std::optional<JobId>& next) {
    std::map<std::pair<std::string, std::string>, api::UsageRow> rows;
    next = visit_page_of_runs(state, from, [&](const Job& job, const Batch& batch) {
        const Request& request = request_of(job, batch);
        auto& row = rows.try_emplace({request.user, request.project}, api::UsageRow{request.user, request.project})
                        .first->second;
        for (const Job latest = state.jobs.with_latest_use(job); const Attempt& attempt : latest.attempts)
            add_attempt(row, attempt, since, state.now());
    });
    std::vector<api::UsageRow> used;
    for (auto& [key, row] : rows) {
        if (row.attempts > 0) used.push_back(std::move(row));
    }
    return used;
}

}  // namespace berth::views
