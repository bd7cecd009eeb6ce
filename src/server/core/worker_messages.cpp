#include "server/core/worker_messages.h"

#include "server/core/jobs/files/checkpoints.h"
#include "server/core/jobs/running/callbacks.h"
#include "server/core/jobs/running/metering.h"
#include "server/core/jobs/running/outcomes.h"
#include "server/core/jobs/running/parts.h"
#include "server/core/jobs/running/results.h"
#include "server/core/jobs/waiting/services.h"

namespace berth::core {
namespace {

constexpr size_t longest_digest = 200;

void on_hello(State& state, SessionId session, const Credential& credential, const api::Hello& hello,
              const LogSize& log_size) {
    auto objection = state.roster.objection_to(hello, credential);
    if (!objection && !credential.pool.empty()) objection = state.pools.objection_to(credential.pool, hello.spec.name);
    if (objection) return state.roster.dismiss(session, {*objection, true});
    state.roster.join(session, credential, hello, log_size);
    state.pools.note_joined(hello.spec.name);
}

void on_started(JobTable& jobs, const std::string& worker, const api::Started& started) {
    const auto before = jobs.running(started.id, worker);
    if (!before) return;
    const AttemptPart& part = before->part(started.id);
    const bool is_as_known = part.pid.value_or(0) == started.pid && part.awaited == started.awaited;
    if (is_as_known && part.is_in_background == started.is_in_background) return;
    if (const auto meter = jobs.meters().find(started.id); meter != jobs.meters().end())
        meter->second.is_in_background = started.is_in_background;
    Job job = *before;
    take_start(job.part(started.id), started);
    const Duration delay = jobs.now() - part.started_at;
    // Any other starts at once, so a late word of its start means only that its worker was out of reach.
    const bool has_had_work = jobs.batch(job.batch)->needs_preparation() || job.attempts.size() > 1;
    const bool was_slow = !part.pid && started.pid != 0 && delay > 1s && has_had_work;
    if (was_slow) job.attempts.back().preparation = delay;
    jobs.update(*before, job);
    if (was_slow && request_of(job, *jobs.batch(job.batch)).time) jobs.apply_time_limit(job);
    if (started.pid != 0) notify_of_start(jobs, job);
}

// The first answer holds for the whole submission. A launch that has found another is sent again, with that one.
void on_image_resolved(JobTable& jobs, const std::string& worker, LaunchId launch, const std::string& digest) {
    const auto job = jobs.running(launch, worker);
    if (!job || job->part(launch).stopping) return;
    if (const auto batch = jobs.batch(job->batch); batch->image_digest.empty())
        jobs.amend_submission(*batch, [&](Batch& stored) { stored.image_digest = digest.substr(0, longest_digest); });
    jobs.tell(worker, jobs.batch(job->batch)->image_digest == digest
                          ? api::ToWorker{.start = launch, .image_digest = digest}
                          : api::ToWorker{.stop = api::Stop{launch, StopCause::requeue}});
}

void on_vacated(State& state, const std::string& worker, const api::ToServer& message) {
    JobTable& jobs = state.jobs;
    const LaunchId launch = message.vacated.value();
    const auto before = jobs.running(launch, worker);
    // A worker says it again when it has trouble with the handover.
    if (!before || (before->part(launch).vacated && !message.outcome_ahead)) return;
    Job job = *before;
    job.part(launch).vacated = true;
    job.part(launch).provisional_outcome = message.outcome_ahead;
    if (message.vacated_by_failure) stop_other_parts(jobs, job, launch);
    if (const AttemptPart& part = before->part(launch); message.vacated_by_failure && !part.stopping)
        state.quarantine.take_failure({job.id(), jobs.batch(job.batch), part});
    jobs.update(*before, job);
}

void on_ended(State& state, const std::string& worker, api::Ended ended) {
    state.roster.note_ended(worker, ended.id);
    take_results(state.jobs, worker, {ended.id, std::move(ended.results), std::move(ended.history), ended.standing});
    if (const auto job = state.jobs.running(ended.id, worker)) {
        const auto stopped = ended.outcome.stopped;
        if (stopped == StopCause::shutdown)
            ended.outcome.detail = state.pools.describe_host(worker) +
                                   " was shut down or cancelled, or berth's process beside it was signalled";
        if (stopped == StopCause::allocation_end)
            ended.outcome.detail = state.pools.describe_host(worker) + " reached its time limit";
        finish_part(state.jobs, *job, ended.id, std::move(ended.outcome),
                    ended.start.value_or(api::Started{.commit = ended.commit}));
    }
    const bool job_has_ended = !state.jobs.unfinished().overlaps(IdRange::only(ended.id.job));
    state.tell(worker, {.receipt = api::Receipt{ended.id, job_has_ended}});
}

}  // namespace

void receive(State& state, SessionId session, const Credential& credential, const api::ToServer& message,
             const LogSize& log_size) {
    if (message.hello && !state.sessions().worker_on(session)) {
        if (state.roster.ask_to_test_disk(session, *message.hello)) return;
        on_hello(state, session, credential, *message.hello, log_size);
    }
    const auto worker = state.sessions().worker_on(session);
    if (!worker) return state.roster.hang_up(session);
    state.roster.note_heard(*worker);
    if (message.ready && message.image_digest.empty()) note_ready(state.jobs, *worker, *message.ready);
    if (message.ready && !message.image_digest.empty())
        on_image_resolved(state.jobs, *worker, *message.ready, message.image_digest);
    if (message.started) on_started(state.jobs, *worker, *message.started);
    if (message.results) take_results(state.jobs, *worker, *message.results);
    if (message.readiness) take_readiness(state.jobs, *worker, *message.readiness);
    if (message.vacated) on_vacated(state, *worker, message);
    if (message.ended) on_ended(state, *worker, *message.ended);
    if (const auto& taken = message.input_taken) state.roster.note_input(*worker, taken->id, taken->progress);
    if (message.cards) state.roster.note_cards(*worker, *message.cards);
    if (message.probed) state.quarantine.take_verdict(*worker, *message.probed);
    if (message.use) take_samples(state.jobs, *worker, message.use->jobs);
    if (message.use && message.use->cards) state.roster.note_card_use(*worker, *message.use->cards);
    if (message.leaving) {
        state.roster.note_leaving(*worker);
        state.pools.note_leaving(*worker);
    }
}

LogPieceFate fate_of_log_piece(const State& state, SessionId session, LaunchId launch) {
    const auto worker = state.sessions().worker_on(session);
    if (!worker) return LogPieceFate::ignore;
    const auto job = state.jobs.find(launch.job);
    const AttemptPart* part = job ? job->find_part(launch) : nullptr;
    const bool owns_it = part != nullptr && part->worker == *worker;
    return owns_it ? LogPieceFate::store : LogPieceFate::discard;
}

}  // namespace berth::core
