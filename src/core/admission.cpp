#include "core/admission.h"

#include "core/pool_demand.h"
#include "core/vram_auto.h"
#include "sched/approval.h"
#include "sched/place.h"

namespace berth::core {
namespace {

// A --vram job's share depends on the card, so it is judged by the most that it could claim.
sched::Application application_for(State& state, const Job& job, const Batch& batch) {
    const sched::Shape shape{request_of(job, batch)};
    sched::Application application{request_of(job, batch), batch, 0};
    const auto consider = [&](const sched::Node& node) {
        const auto claim = sched::place(node.spec, node.empty_load(), shape.request, Packing::pack);
        if (claim) application.share_of_one_job = std::max(application.share_of_one_job, claim->total_share());
    };
    for (const auto& [id, node] : state.scheduler.fleet().nodes()) consider(node);
    for (const sched::Vacancy& vacancy : vacancies(state)) {
        consider(vacancy.worker);
        if (sched::assess(vacancy.worker, {shape, state.config.policy, state.now}).fit == Fit::now) {
            application.pools.push_back(vacancy.worker.spec.pool);
        }
    }
    if (application.share_of_one_job == 0) application.share_of_one_job = shape.request.least_cards() * whole_card;
    return application;
}

std::optional<Job> first_failure(State& state, const IdRanges& awaited, IdRange within) {
    for (const IdRange ids : awaited) {
        if (!ids.overlaps(within)) continue;
        auto failed = state.store.jobs(ids.within(within), 1, {JobState::failed, JobState::cancelled});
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

void review_dependant(State& state, JobId batch_id, IdRange just_ended) {
    if (!state.live_batches.contains(batch_id) && !state.store.batch(batch_id)) return;
    const auto batch = batch_of(state, batch_id);
    const auto failed = first_failure(state, batch->after, just_ended);
    if (!failed && has_unfinished_dependencies(state, *batch)) return;
    for (const auto* awaited : {&batch->after, &batch->after_any}) {
        for (const IdRange ids : *awaited) state.dependants.remove(ids, batch_id);
    }
    each_unfinished_run(state, batch->ids, [&](const Job& jobs) {
        if (!jobs.awaits_dependencies) return;
        if (failed) return update(state, jobs, ended(jobs, JobState::cancelled, end_because_of(*failed, state.now)));
        Job released = jobs;
        released.awaits_dependencies = false;
        released.queued_at = state.now;
        update(state, jobs, released);
    });
}

}  // namespace

Job waiting(State& state, Job job, const Batch& batch) {
    job = sized(state, std::move(job), batch);
    const auto& rules = state.config.policy.approvals;
    auto approval = job.approved || rules.empty()
                        ? std::nullopt
                        : sched::approval_needed(rules, application_for(state, job, batch), state.now);
    if (approval && job.approval) approval->expires_at = job.approval->expires_at;
    job.approval = std::move(approval);
    const JobState next = job.on_hold || job.approval ? JobState::held : JobState::queued;
    if (next != job.state) job.queued_at = state.now;
    job.state = next;
    job.end.reset();
    return job;
}

bool has_unfinished_dependencies(const State& state, const Batch& batch) {
    return state.unfinished.overlaps(batch.after) || state.unfinished.overlaps(batch.after_any);
}

std::optional<JobEnd> doom_of(State& state, const Batch& batch) {
    const auto failed = first_failure(state, batch.after, IdRange::all());
    return failed ? std::optional(end_because_of(*failed, state.now)) : std::nullopt;
}

void cancel_if_doomed(State& state, const Job& jobs) {
    if (const auto end = doom_of(state, *batch_of(state, jobs.batch)))
        update(state, jobs, ended(jobs, JobState::cancelled, *end));
}

void requeue_from_scratch(State& state, const Job& before, Job after, const Note& note) {
    const auto batch = batch_of(state, before.batch);
    after = waiting(state, std::move(after), *batch);
    after.awaits_dependencies = has_unfinished_dependencies(state, *batch);
    update(state, before, after, note);
    cancel_if_doomed(state, after);
}

void settle_dependencies(State& state) {
    for (; !state.just_ended.empty(); state.just_ended.pop_front()) {
        const auto [ids, outcome] = state.just_ended.front();
        const bool succeeded = outcome == JobState::succeeded;
        std::set<JobId> affected;
        state.dependants.each_overlapping(ids, [&](IdRange awaited, const std::set<JobId>& batches) {
            if (!succeeded || !state.unfinished.overlaps(awaited)) affected.insert(batches.begin(), batches.end());
        });
        for (const JobId batch : affected) review_dependant(state, batch, ids);
    }
}

// A job depends only on lower ids, so in one pass upwards each finds its own dependencies restored.
void restore_dependants(State& state, JobId lost) {
    each_run(state, {lost + 1, state.last_id}, {JobState::cancelled}, [&](const Job& jobs) {
        if (jobs.end.value().first_failure != lost) return;
        requeue_from_scratch(state, jobs, jobs, {.detail = fmt::format("job {} was not lost after all", lost)});
    });
}

void review_approvals(State& state) {
    const bool has_rules = !state.config.policy.approvals.empty();
    if (!has_rules && state.approval_deadlines.empty()) return;
    each_unfinished_run(state, IdRange::all(), [&](const Job& jobs) {
        if (jobs.state == JobState::running) return;
        const Job reviewed = waiting(state, jobs, *batch_of(state, jobs.batch));
        if (reviewed.approval.has_value() == jobs.approval.has_value()) return;
        update(state, jobs, reviewed, {.detail = "the approval rules, or the cards, have changed"});
    });
}

void expire_approvals(State& state) {
    auto& deadlines = state.approval_deadlines;
    while (!deadlines.empty() && deadlines.begin()->first <= state.now) {
        each_unfinished_run(state, deadlines.extract(deadlines.begin()).mapped(), [&](const Job& jobs) {
            if (!jobs.approval || jobs.approval->expires_at > state.now) return;
            const JobEnd end{EndReason::expired, state.now, "nobody approved it in time"};
            update(state, jobs, ended(jobs, JobState::cancelled, end));
        });
    }
}

}  // namespace berth::core
