#include "server/core/jobs/running/parts.h"

#include "model/ending.h"
#include "server/core/jobs/files/checkpoints.h"
#include "server/core/jobs/files/parent_files.h"
#include "server/core/jobs/running/attempt_text.h"
#include "server/core/jobs/running/callbacks.h"
#include "server/core/jobs/running/dispatch.h"
#include "server/core/jobs/running/outcomes.h"
#include "server/core/jobs/waiting/clients.h"

namespace berth::core {

void take_start(AttemptPart& part, const api::Started& start) {
    if (!start.commit.empty()) part.commit = start.commit;
    part.awaited = start.awaited;
    if (start.pid == 0) return;
    part.pid = start.pid;
    part.port = start.port;
    part.is_in_background = start.is_in_background;
    part.changed_files = start.changed_files;
}

void finish_part(JobTable& table, const Job& before, LaunchId launch, Outcome outcome, const api::Started& start) {
    const auto batch = table.batch(before.batch);
    Job job = table.with_latest_use(before);
    Attempt& attempt = job.attempts.back();
    AttemptPart& part = job.part(launch);
    // No part starts before all are ready, so this one has lost nothing.
    if (attempt.is_getting_ready && outcome.ending == Ending::lost)
        outcome = {.ending = Ending::withdrawn, .detail = outcome.detail};
    // A keeper of release 1.1.0 names a directory of its worker's own, and speaks up only if there are files in it.
    if (!start.own_checkpoints.bytes.empty()) outcome.left_checkpoints = outcome.left_checkpoints.value_or(false);
    Outcome& recorded = part.outcome.emplace(settled(std::move(outcome), part, table.now()));
    recorded.has_left_its_clients = batch->service && attempt.rank_of(part) == 0 && has_succeeded(recorded);
    part.provisional_outcome.reset();
    take_start(part, start);
    settle_copy(table, job, launch);
    // A worker does not report the start of a job that is over in a moment.
    if (recorded.ending == Ending::exited || recorded.ending == Ending::signalled) notify_of_start(table, job);
    if (batch->snapshot) note_workspace(table, *batch, part);
    // A cancel reaches the worker even when it cannot be recorded.
    if (recorded.stopped == StopCause::cancel && !part.stopping && !batch->request.needs_terminal)
        part.stopping = StopCause::cancel;
    attempt.deciding_rank = find_deciding_rank(attempt, request_of(job, *batch).grace);
    if (attempt.ended_at() && !may_have_lacked_service(job, *batch))
        return conclude_attempt(table, before, std::move(job));

    EventNote note;
    if (!has_succeeded(recorded)) stop_other_parts(table, job, launch);
    if (failed_rank_of(attempt) == attempt.rank_of(part))
        note = {.kind = "rank_failed", .detail = describe_outcome(attempt)};
    table.update(before, job, note);
}

}  // namespace berth::core
