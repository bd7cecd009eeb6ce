#include "core/jobs/dependencies.h"

#include "core/jobs/admission.h"
#include "core/jobs/avoidance.h"

namespace berth::core {
namespace {

std::optional<Job> first_failure(const JobTable& table, const IdRanges& awaited, IdRange within) {
    for (const IdRange ids : awaited) {
        if (!ids.overlaps(within)) continue;
        auto failed = table.store().jobs(ids.within(within), 1, {JobState::failed, JobState::cancelled});
        if (!failed.empty()) return std::move(failed.front());
    }
    return std::nullopt;
}

JobEnd end_because_of(const Job& failed, Time now) {
    // A long chain names where it began, not only the link before.
    const JobId origin = failed.end.value().first_failure.value_or(failed.id());
    std::string detail = fmt::format("it depends on job {}, which {}", failed.id(),
                                     failed.state == JobState::failed ? "failed" : "was cancelled");
    if (origin != failed.id()) detail += fmt::format(" because job {} did not succeed", origin);
    return {EndReason::dependency, now, detail, origin};
}

void review_dependant(JobTable& table, JobId batch_id, IdRange just_ended) {
    if (!table.live_batches().contains(batch_id) && !table.store().batch(batch_id)) return;
    const auto batch = table.batch(batch_id);
    const auto failed = first_failure(table, batch->after, just_ended);
    if (!failed && has_unfinished_dependencies(table, *batch)) return;
    table.stop_watching_dependencies(*batch);
    table.each_unfinished_run(batch->ids, [&](const Job& jobs) {
        if (!jobs.awaits_dependencies) return;
        if (failed) return table.update(jobs, ended(jobs, JobState::cancelled, end_because_of(*failed, table.now())));
        Job released = jobs;
        released.awaits_dependencies = false;
        released.queued_at = table.now();
        table.update(jobs, released);
    });
}

}  // namespace

bool has_unfinished_dependencies(const JobTable& table, const Batch& batch) {
    return table.unfinished().overlaps(batch.after) || table.unfinished().overlaps(batch.after_any);
}

std::optional<JobEnd> end_by_failed_dependency(const JobTable& table, const Batch& batch) {
    const auto failed = first_failure(table, batch.after, IdRange::all());
    return failed ? std::optional(end_because_of(*failed, table.now())) : std::nullopt;
}

void cancel_if_dependency_failed(JobTable& table, const Job& jobs) {
    if (const auto end = end_by_failed_dependency(table, *table.batch(jobs.batch)))
        table.update(jobs, ended(jobs, JobState::cancelled, *end));
}

void requeue_from_scratch(JobTable& table, const Job& before, Job after, const EventNote& note) {
    const auto batch = table.batch(before.batch);
    after = steered_away(table, waiting(table, std::move(after), *batch), *batch);
    after.awaits_dependencies = has_unfinished_dependencies(table, *batch);
    table.update(before, after, note);
    cancel_if_dependency_failed(table, after);
}

void review_dependants(JobTable& table) {
    while (const auto just_ended = table.take_just_ended()) {
        const auto [ids, outcome] = *just_ended;
        const bool succeeded = outcome == JobState::succeeded;
        std::set<JobId> affected;
        table.dependants().each_overlapping(ids, [&](IdRange awaited, const std::set<JobId>& batches) {
            if (!succeeded || !table.unfinished().overlaps(awaited)) affected.insert(batches.begin(), batches.end());
        });
        for (const JobId batch : affected) review_dependant(table, batch, ids);
    }
}

// A job depends only on lower ids, so in one pass upwards each finds its own dependencies restored.
void restore_dependants(JobTable& table, JobId lost) {
    table.each_run({lost + 1, table.last_id()}, {JobState::cancelled}, [&](const Job& jobs) {
        if (jobs.end.value().first_failure != lost) return;
        requeue_from_scratch(table, jobs, jobs, {.detail = fmt::format("job {} was not lost after all", lost)});
    });
}

}  // namespace berth::core
