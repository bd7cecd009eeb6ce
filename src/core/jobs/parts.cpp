#include "core/jobs/parts.h"

#include "core/jobs/attempt_text.h"
#include "core/jobs/dispatch.h"
#include "core/jobs/outcomes.h"

namespace berth::core {

namespace {

// The earliest that the part's trouble can have begun. Ranks fail within moments of each other, and their reports may
// arrive in any order. A loss is noticed late, and a part that was stopped may have used all of its grace.
Time start_of_trouble(const AttemptPart& part, Duration grace) {
    const Outcome& outcome = part.outcome.value();
    if (outcome.stopped == StopCause::other_rank || (outcome.ending == Ending::withdrawn && part.stopping))
        return Time::max();
    if (!has_run(outcome) || outcome.ending == Ending::launch_error) return Time::min();
    if (outcome.ending == Ending::lost) return part.started_at - grace;
    return outcome.at.value() - (outcome.stopped ? grace : outcome.lingered);
}

int find_deciding_rank(const Attempt& attempt, Duration grace) {
    std::optional<std::pair<Time, int>> first;
    for (const AttemptPart& part : attempt.parts()) {
        if (!part.outcome || has_succeeded(*part.outcome)) continue;
        const std::pair trouble(start_of_trouble(part, grace), attempt.rank_of(part));
        first = std::min(trouble, first.value_or(trouble));
    }
    return first ? first->second : 0;
}

// Completes a worker's report with what only the server knows.
Outcome settled(Outcome outcome, const AttemptPart& part, Time now) {
    if (part.outcome_ahead && outcome.ending == Ending::lost) {
        outcome = *part.outcome_ahead;
        outcome.notes.emplace_back(NoteCode::handover_failed,
                                   "its rented worker went before all of its files were through");
    }
    if (part.stopping && outcome.stopped == api::as_told_to_workers(*part.stopping)) outcome.stopped = part.stopping;
    // The worker's clock knows when a job ended during an outage, but it may be off.
    outcome.at = std::clamp(outcome.at.value_or(now), std::min(part.started_at, now), now);
    return outcome;
}

}  // namespace

void take_start(AttemptPart& part, const api::Started& start) {
    if (!start.commit.empty()) part.commit = start.commit;
    if (start.pid == 0) return;
    part.pid = start.pid;
    part.port = start.port;
    part.changed_files = start.changed_files;
    part.own_checkpoints = start.own_checkpoints;
}

void finish_part(JobTable& table, const Job& before, LaunchId launch, Outcome outcome, const api::Started& start) {
    const auto batch = table.batch(before.batch);
    Job job = table.with_latest_use(before);
    Attempt& attempt = job.attempts.back();
    AttemptPart& part = job.part(launch);
    const Outcome& recorded = part.outcome.emplace(settled(std::move(outcome), part, table.now()));
    part.outcome_ahead.reset();
    take_start(part, start);
    // A cancel reaches the worker even when it cannot be recorded.
    if (recorded.stopped == StopCause::cancel && !part.stopping && !batch->request.needs_terminal)
        part.stopping = StopCause::cancel;
    attempt.deciding_rank = find_deciding_rank(attempt, request_of(job, *batch).grace);
    if (attempt.ended_at()) return conclude_attempt(table, before, std::move(job));

    EventNote note;
    if (!has_succeeded(recorded)) stop_other_parts(table, job, launch);
    if (failed_rank_of(attempt) == attempt.rank_of(part))
        note = {.kind = "rank_failed", .detail = describe_outcome(attempt)};
    table.update(before, job, note);
}

}  // namespace berth::core
