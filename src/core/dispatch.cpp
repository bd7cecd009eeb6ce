#include "core/dispatch.h"

#include "core/admission.h"
#include "core/vram_auto.h"
#include "sched/describe.h"

namespace berth::core {
namespace {

Job start_attempt(State& state, const sched::Start& start) {
    const Job before = get_job(state, start.launch.job);
    ensure(before.state == JobState::queued && !before.awaits_dependencies && !before.approval && !before.on_hold,
           "only a job that is ready is started");
    Member& worker = state.workers.at(start.worker);
    worker.has_run_a_job = true;
    Job job = before;
    job.state = JobState::running;
    job.launches = start.launch.number;
    job.attempts.push_back({.launch = start.launch.number,
                            .worker = start.worker,
                            .epoch = worker.epoch,
                            .without_limits = !has_ability(worker.record.spec.abilities, Ability::limits),
                            .claim = start.claim,
                            .started_at = state.now});
    update(state, before, job, {.detail = "on " + start.worker + sched::describe_cards(start.claim, ", ")});
    send_launch(state, job);
    return job;
}

void run_pass(State& state) {
    const sched::Decisions decisions = state.scheduler.schedule(state.now);
    std::vector<Job> started;
    for (const sched::Start& start : decisions.starts) started.push_back(start_attempt(state, start));
    for (const auto& [victim, for_job] : decisions.preemptions) {
        const Job job = get_job(state, victim.job);
        const Note note{.kind = "preempted", .detail = fmt::format("for job {}", for_job)};
        stop_attempt(state, job, job, StopCause::preempted, note);
    }
    state.needs_pass = false;
    state.demand.reset();
    for (const Job& job : started) note_probe_started(state, job);
}

}  // namespace

void schedule(State& state) {
    if (std::exchange(state.rules_changed, false)) review_approvals(state);
    settle_dependencies(state);
    while (state.needs_pass && !state.stopping) run_pass(state);
    if (state.stopping) state.demand.reset();
}

void tell(State& state, const std::string& worker, api::ToWorker message) {
    if (const auto session = state.workers.at(worker).session)
        state.outbox.messages.emplace_back(*session, std::move(message));
}

std::vector<RawText> command_of(State& state, const Batch& batch, JobId job) {
    std::vector<RawText> words = batch.command;
    if (words.empty()) words.push_back({state.store.line(job)});
    for (RawText& word : words) word.bytes = fill_for_job(word.bytes, batch, job);
    return batch.shell ? shell_command(words) : words;
}

Context context_of(State& state, const Batch& batch, JobId job) {
    if (state.context_cache.first != batch.id()) state.context_cache = {batch.id(), state.store.context(batch.id())};
    Context context = state.context_cache.second;
    for (RawText& entry : context.overrides) entry.bytes = fill_for_job(entry.bytes, batch, job);
    return context;
}

void send_launch(State& state, const Job& job) {
    const auto batch = batch_of(state, job.batch);
    const Request& request = request_of(job, *batch);
    const Attempt& attempt = job.attempts.back();
    Context context = context_of(state, *batch, job.id());
    if (request.millicpus != batch->request.millicpus) context.threads = threads_for(request.millicpus);
    std::vector<RawText> argv = command_of(state, *batch, job.id());
    if (batch->shell && !has_ability(state.scheduler.fleet().find(attempt.worker)->spec.abilities, Ability::bash))
        argv = command_that_prefers_bash(argv.back());
    tell(state, attempt.worker,
         {.launch = api::Launch{.id = job.current_launch(),
                                .attempt = static_cast<int>(job.attempts.size()),
                                .index = batch->index_of(job.id()),
                                .argv = std::move(argv),
                                .shell = batch->shell,
                                .cwd = batch->cwd,
                                .context = std::move(context),
                                .claim = attempt.claim,
                                .time = request.time,
                                .grace = request.grace,
                                .separate_stderr = batch->separate_stderr,
                                .server_takes_switches = true,
                                .takes_input = request.needs_input,
                                .sized_by_use = request.sizing != Sizing::given,
                                .user = state.config.policy.shared ? request.user : "",
                                .submit_host = batch->submit_host,
                                .in_git_checkout = !batch->commit.empty(),
                                .checkpoint_root = {state.identity.checkpoint_root}}});
}

void stop_attempt(State& state, const Job& before, Job after, StopCause cause, const Note& note) {
    Attempt& attempt = after.attempts.back();
    if (!attempt.stopping) attempt.stopping = cause;
    update(state, before, after, note);
    tell(state, attempt.worker, {.stop = api::Stop{after.current_launch(), cause}});
}

}  // namespace berth::core
