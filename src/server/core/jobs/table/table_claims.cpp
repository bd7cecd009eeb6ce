// The part of the job table that tells the scheduler what the parts of running jobs hold.
#include "base/json_mapping.h"
#include "sched/turns.h"
#include "server/core/jobs/table/table.h"

namespace berth::core {

void JobTable::occupy(const Job& job, const Batch& batch, const AttemptPart& part) {
    const JobId throttled_batch = batch.max_running > 0 ? batch.id() : 0;
    auto running = sched::make_attempt(job.launch_of(part), job.attempts.back().rank_of(part), throttled_batch,
                                       request_of(job, batch), part.vacated ? Claim{} : part.claim, part.started_at);
    running.stopping = part.vacated;
    if (running.ends_by) *running.ends_by += job.attempts.back().preparation.value_or(0s);
    if (node(part.worker).attempt(running.launch) == nullptr)
        running.origin = std::make_shared<const sched::Turn>(sched::Turn{shape_of(job, batch), as_waiting(job, batch)});
    if (batch.ids.size() > 1) part_news_.push_back({job.id(), this->batch(job.batch), part});
    shared().scheduler.occupy(part.worker, std::move(running));
    if (part.stopping) shared().scheduler.mark_stopping(part.worker, job.launch_of(part));
}

// Frees the room of the parts that have just ended or been vacated. index() then enters the vacated ones anew.
void JobTable::release_parts(const Job& before, const Job& after, const Batch& batch) {
    bool has_freed_room = false;
    for (const AttemptPart& part : before.attempts.back().parts) {
        // An attempt that was withdrawn is no longer among the job's.
        const AttemptPart* later = after.find_part(before.launch_of(part));
        const bool has_ended = later == nullptr || later->outcome;
        if (part.outcome || (!has_ended && later->vacated == part.vacated)) continue;
        shared().scheduler.vacate(part.worker, before.launch_of(part), now());
        has_freed_room = true;
        if (!has_ended) continue;
        if (const auto meter = meters_.extract(before.launch_of(part)))
            store().put_samples(meter.key(), meter.mapped().history);
    }
    if (!has_freed_room) return;
    deadlines_.forget(Due::probe_settled, before.ids);
    if (config().policy.shared) {
        const std::string& user = batch.request.user;
        store().put_record("use", user, to_compact_json(shared().scheduler.accounts().past_use(user)));
    }
}

// Ranks fail together, and the first to do so need not be the one in the bad place. So each has the attempt's outcome.
void JobTable::tell_of_attempts_end(const Job& before, const Job& after) {
    const Attempt& attempt = before.attempts.back();
    const bool was_withdrawn = after.find_part(before.launch_of(attempt.part(0))) == nullptr;
    for (AttemptPart part : attempt.parts) {
        if (was_withdrawn) {
            part.outcome = {.ending = Ending::withdrawn, .at = part.started_at};
        } else {
            part.outcome = after.attempts.back().deciding_part().outcome;
            part.stopping = after.attempts.back().deciding_part().stopping;
        }
        part_news_.push_back({after.id(), batch(after.batch), std::move(part)});
    }
}

std::vector<JobId> JobTable::apply_time_limit(const Job& job) {
    const Attempt& attempt = job.attempts.back();
    const Request request = request_of(job, *batch(job.batch));
    const auto ends_by =
        sched::make_attempt({}, 0, 0, request, {}, attempt.started_at() + attempt.preparation.value_or(0s)).ends_by;
    std::vector<JobId> delayed;
    for (const AttemptPart& part : attempt.parts) {
        if (part.outcome) continue;
        std::ranges::copy(shared().scheduler.set_end(part.worker, job.launch_of(part), ends_by, now()),
                          std::back_inserter(delayed));
    }
    return delayed;
}

}  // namespace berth::core

BERTH_JSON(berth::sched::PastUse);
