#include "server/core/jobs/waiting/explanation.h"

#include "model/job_notes.h"
#include "sched/describe.h"
#include "sched/explain.h"
#include "server/core/jobs/files/copies.h"
#include "server/core/jobs/running/attempt_text.h"
#include "server/core/jobs/waiting/admission.h"
#include "server/core/jobs/waiting/clients.h"
#include "server/core/jobs/waiting/deadlocks.h"
#include "server/core/jobs/waiting/dependencies.h"

namespace berth::core {
namespace {

constexpr size_t most_blockers_listed = 1000;
constexpr int64_t most_dependencies_examined = 8;

// A worker reports a start a moment after its keeper has made it.
bool is_being_prepared(const Job& job, const Batch& batch) {
    return (batch.needs_preparation() || job.attempts.back().is_getting_ready) &&
           std::ranges::any_of(job.attempts.back().parts, &AttemptPart::has_yet_to_start);
}

std::string what_is_awaited(const Attempt& attempt, const Batch& batch) {
    for (const AttemptPart& part : attempt.parts) {
        if (!part.awaited.empty()) return part.awaited + (attempt.size() > 1 ? " on " + part.worker : "");
    }
    if (!batch.image.empty() && !batch.snapshot && !attempt.is_getting_ready) return "its container to start";
    return batch.snapshot || !batch.worker_env ? "its files" : "its login environment";
}

std::string running_summary(const JobTable& table, const Job& job, const Batch& batch) {
    const Attempt& attempt = job.attempts.back();
    std::string summary = describe_place(attempt);
    for (const AttemptPart& part : attempt.parts) {
        if (!part.outcome && table.sessions().of(part.worker) == nullptr)
            summary += fmt::format("; {} is offline", attempt.size() == 1 ? "the worker" : part.worker);
    }
    if (failed_rank_of(attempt)) summary += "; " + describe_outcome(attempt);
    if (const auto trouble = describe_handover_trouble(attempt)) return summary + "; it has ended, but " + *trouble;
    if (attempt.ended_at())
        return fmt::format("{}; it has ended ({}), and berth is finding out whether its service was up", summary,
                           describe_outcome(attempt));
    if (std::ranges::all_of(attempt.parts, [](const AttemptPart& part) { return part.vacated || part.outcome; })) {
        const bool is_rented = !attempt.part(0).pool.empty();
        return fmt::format("{}; it has ended, and its log {} way to the server", summary,
                           is_rented ? "and files are on their" : "is on its");
    }
    if (is_being_prepared(job, batch)) summary += "; it waits for " + what_is_awaited(attempt, batch);
    if (std::ranges::any_of(attempt.parts, &AttemptPart::is_in_background))
        summary += "; its script has exited, and its work goes on in the background";
    if (batch.service && !attempt.is_stopping()) summary += "; " + describe_readiness(table, job);
    if (attempt.is_stopping()) summary += job.cancel_requested ? "; being cancelled" : "; being stopped";
    if (!job.cancel_cause.empty()) summary += " (" + job.cancel_cause + ")";
    return summary;
}

Why explain_placement(const JobTable& table, const Job& job, const Batch& batch, sched::PoolSeat seat) {
    Why why = sched::explain(table.scheduler(), shape_of(job, batch), job.id(), table.now(), seat);
    const bool may_misfit =
        batch.needs && (why.verdict == Verdict::waiting || (job.awaits_service && why.verdict == Verdict::startable));
    return may_misfit ? explain_misfit(table, job, batch).value_or(std::move(why)) : why;
}

// It looks only at the nearest few, since a chain can be as long as the queue.
std::optional<std::string> unschedulable_dependency(const JobTable& table, IdRanges awaited) {
    int64_t left = most_dependencies_examined;
    for (size_t i = 0; i < awaited.size() && left > 0; ++i) {
        for (const Job& job : table.store().jobs(awaited[i], left)) {
            --left;
            if (job.state == JobState::running) continue;
            const auto batch = table.batch(job.batch);
            if (const auto why = explain_if_unschedulable(table, job, *batch)) {
                return fmt::format("it depends on job {}, which cannot run: {}", job.id(), why->summary);
            }
            std::ranges::copy(awaited_by(table, *batch, job.id()), std::back_inserter(awaited));
        }
    }
    return std::nullopt;
}

void explain_dependencies(const JobTable& table, const Job& job, const Batch& batch, Why& why) {
    const IdRanges awaited = awaited_by(table, batch, job.id());
    why = {.reason = Reason::dependency, .summary = "it starts after " + name_jobs(awaited), .needs = why.needs};
    if (auto summary = unschedulable_dependency(table, awaited)) {
        why.verdict = Verdict::unschedulable;
        why.summary = std::move(*summary);
    } else if (batch.needs && job.id() != 0 && awaits_end_of_its_service(table, batch, job.id())) {
        why.verdict = Verdict::unschedulable;
        why.reason = Reason::service;
        why.summary += fmt::format(", and so only after its own service, job {}, has ended", *batch.needs);
    }
    for (const IdRange ids : awaited) {
        for (JobId id = ids.first; id <= ids.last && why.blocked_by.size() < most_blockers_listed; ++id) {
            why.blocked_by.push_back(id);
        }
    }
}

void explain_begin(const JobTable& table, Time begins_at, Why& why) {
    const Duration left = std::chrono::ceil<std::chrono::seconds>(begins_at - table.now());
    why = {.reason = Reason::begin,
           .summary = fmt::format("it begins at {}, in {}", format_for_reader(begins_at), format_duration(left)),
           .needs = why.needs,
           .expected_start = begins_at};
}

void explain_checkpoints(const JobTable& table, const Job& job, Why& why) {
    why = {.reason = Reason::checkpoints_away, .needs = why.needs};
    const std::optional<Generation> awaited = find_resumption(table, job).awaited;
    if (!awaited) return;
    why.summary = describe_obstacle(table, job, *awaited);
    why.hints = {
        request_of(job, *table.batch(job.batch)).slices > 1
            ? "it goes on when that is back; to go on without them, `berth workers forget` it and `berth retry` the job"
            : "it goes on without them once that has been away for worker_timeout"};
}

void explain_service(const JobTable& table, const Batch& batch, Why& why) {
    const JobId id = batch.needs.value();
    why = {.reason = Reason::service, .needs = why.needs, .blocked_by = {id}};
    const auto service = table.find(id);
    std::string state = "has yet to start";
    if (service && service->state == JobState::running) state = "is " + describe_readiness(table, *service);
    if (service && service->state == JobState::held) state = "is held";
    why.summary = fmt::format("its service, job {}, {}", id, state);
    if (table.endpoint_of(id) != nullptr) why.summary += ", but its batch is about to reach --max-failures";
    if (service && service->makes_way_for)
        why.summary += ", since it has made way for " + name_jobs({*service->makes_way_for});
    if (auto summary = unschedulable_dependency(table, {IdRange::only(id)})) {
        why.verdict = Verdict::unschedulable;
        why.summary = std::move(*summary);
    }
}

void explain_way_made(IdRange jobs, Why& why) {
    why = {
        .reason = Reason::dependency,
        .summary = fmt::format("it has made way for {}, since none of its clients could start; it goes on afterwards",
                               name_jobs({jobs})),
        .needs = why.needs};
}

void explain_hold(const JobTable& table, const Job& job, const Batch& batch, Why& why) {
    if (why.verdict == Verdict::unschedulable) {
        why.hints = {"as things are, it could not run anyway: " + why.summary};
    } else {
        why.hints.clear();
    }
    const std::string ids = job.id() == 0 ? "ID" : format_ids({job.ids});
    why = {.verdict = Verdict::held, .reason = Reason::hold, .needs = why.needs, .hints = why.hints};
    why.summary = fmt::format("until `berth release {}`", ids);
    if (const auto& note = job.hold_note) {
        why.summary = fmt::format("by {}{}; until {}`berth release {}`", note->by,
                                  note->reason.empty() ? "" : " (" + note->reason + ")",
                                  note->is_locked ? "an admin runs " : "", ids);
    }
    const auto tally = job.id() == 0 ? std::map<std::string, int64_t>() : table.tally_of(batch);
    if (const auto held = tally.find(code_of(JobState::held)); held != tally.end() && held->second > job.ids.size())
        why.summary += fmt::format(", or {} for all {} that are held", format_ids({batch.ids}), held->second);
    if (job.is_held_for_failures) {
        why.reason = Reason::max_failures;
        why.summary = fmt::format("its batch has reached --max-failures {}; `berth release {}` lets it go on",
                                  batch.max_failures, format_ids({batch.submission_ids()}));
    }
    if (!job.approval) return;
    why.reason = Reason::approval;
    why.summary = fmt::format("it needs approval ({})", job.approval->rule);
    why.hints.push_back(fmt::format("{} can run `berth approve {}`; the request expires in {}",
                                    describe_approver(table), ids,
                                    format_duration(job.approval->expires_at - table.now())));
}

}  // namespace

std::optional<Why> explain_if_unschedulable(const JobTable& table, const Job& job, const Batch& batch) {
    Why why = explain_placement(table, job, batch, sched::PoolSeat::left_open);
    return why.verdict == Verdict::unschedulable ? std::optional(std::move(why)) : std::nullopt;
}

Why explain_job(const JobTable& table, const Job& job, sched::PoolSeat seat) {
    return explain_job(table, job, *table.batch(job.batch), seat);
}

Why explain_job(const JobTable& table, const Job& job, const Batch& batch, sched::PoolSeat seat) {
    const std::string needs = sched::describe_needs(request_of(job, batch));
    if (job.end || job.state == JobState::running) {
        Why why{.verdict = job.end ? Verdict::ended : Verdict::running,
                .summary = job.end ? job.end->detail : running_summary(table, job, batch),
                .needs = needs};
        if (!job.end && is_being_prepared(job, batch)) why.reason = Reason::fetching_files;
        for (JobNote& note : notes_of(table.with_latest_use(job), batch)) why.hints.push_back(std::move(note.text));
        return why;
    }
    Why why = explain_placement(table, job, batch, job.is_in_line() ? seat : sched::PoolSeat::left_open);
    if (job.state == JobState::held) {
        explain_hold(table, job, batch, why);
    } else if (job.awaits_dependencies && why.verdict != Verdict::unschedulable) {
        explain_dependencies(table, job, batch, why);
    } else if (job.not_before && why.verdict != Verdict::unschedulable) {
        explain_begin(table, *job.not_before, why);
    } else if (job.awaits_checkpoints && why.verdict != Verdict::unschedulable) {
        explain_checkpoints(table, job, why);
    } else if (job.makes_way_for && why.verdict != Verdict::unschedulable) {
        explain_way_made(*job.makes_way_for, why);
    } else if (job.awaits_service && why.verdict != Verdict::unschedulable) {
        explain_service(table, batch, why);
    } else if (table.is_stopping() && why.verdict == Verdict::startable) {
        why = {.reason = Reason::draining, .summary = "the server is stopping", .needs = needs};
    } else if (table.lack_of_room() && why.verdict == Verdict::startable) {
        why = {.reason = Reason::worker_fault, .summary = *table.lack_of_room(), .needs = needs};
    }
    return why;
}

}  // namespace berth::core
