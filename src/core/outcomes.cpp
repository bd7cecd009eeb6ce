#include "core/outcomes.h"

#include "core/admission.h"
#include "core/explanation.h"
#include "core/vram_auto.h"

namespace berth::core {
namespace {

constexpr Duration fault_pause = 15s;

// What is to become of the job: an end, or another turn in the queue.
struct Ruling {
    std::optional<EndReason> end;
    bool costs_a_retry = false;
    bool uses_the_cut_off = false;
};

Ruling retry_or_end(const Job& job, const Batch& batch, EndReason reason) {
    if (job.retries_used < batch.retries) return {.costs_a_retry = true};
    return {reason};
}

Ruling rule_on_loss(const Job& job, const Batch& batch) {
    return request_of(job, batch).preemptible ? Ruling{} : retry_or_end(job, batch, EndReason::lost);
}

// Another allocation would not help a job that had nearly all of this one.
bool deserves_another_allocation(const State& state, const Job& job) {
    const Attempt& attempt = job.attempts.back();
    const auto pool = state.pools.find(state.workers.at(attempt.worker).record.spec.pool);
    const auto usable = pool == state.pools.end() ? std::nullopt : pool->second.books.settings.usable_time();
    return !job.cut_off_before && (!usable || state.now - attempt.started_at < *usable * 9 / 10);
}

Ruling rule_on(const State& state, const Job& job, const Batch& batch, const Outcome& outcome) {
    if (!outcome.stopped) {
        if (outcome.ending == Ending::launch_error) return {EndReason::launch_error};
        if (outcome.ending == Ending::lost) return rule_on_loss(job, batch);
        if (outcome.exit_code == 0) return {EndReason::exit};
        return retry_or_end(job, batch, outcome.ending == Ending::signalled ? EndReason::signal : EndReason::exit);
    }
    switch (*outcome.stopped) {
        case StopCause::cancel:
            return {EndReason::user};
        case StopCause::timeout:
            return {EndReason::timeout};
        case StopCause::vram_exceeded:
            return {EndReason::vram_exceeded};
        case StopCause::preempted:
        case StopCause::vram_outgrown:
            return {};
        case StopCause::allocation_end:
            if (deserves_another_allocation(state, job)) return {.uses_the_cut_off = true};
            [[fallthrough]];
        case StopCause::superseded:
        case StopCause::shutdown:
            break;
    }
    return rule_on_loss(job, batch);
}

JobState state_for(EndReason reason, const Outcome& outcome) {
    if (reason == EndReason::user) return JobState::cancelled;
    return reason == EndReason::exit && outcome.exit_code == 0 ? JobState::succeeded : JobState::failed;
}

void note_refusal(State& state, const Batch& batch, const Attempt& attempt, const Outcome& outcome) {
    const Reason reason = outcome.refusal.value_or(Reason::worker_fault);
    const std::string& pool = state.workers.at(attempt.worker).record.spec.pool;
    const Refusal refusal{attempt.worker, reason == Reason::worker_fault ? "" : pool, reason, outcome.detail};
    auto refusals = batch.refusals;
    if (!contains(refusals, refusal)) refusals.push_back(refusal);
    set_refusals(state, batch.id(), std::move(refusals));
    if (reason == Reason::worker_fault) state.fault_deadlines.emplace(state.now + fault_pause, batch.id());
}

// A directory that is gone from the very machine where the job was submitted will not turn up elsewhere.
void fail_if_directory_is_gone(State& state, const Job& job, const Attempt& attempt, const Outcome& outcome) {
    const auto batch = batch_of(state, job.batch);
    const WorkerSpec& spec = state.workers.at(attempt.worker).record.spec;
    if (outcome.refusal != Reason::no_directory || !spec.local || spec.host != batch->submit_host) return;
    if (explain_job(state, job).verdict != Verdict::unschedulable) return;
    const JobEnd end{EndReason::launch_error, state.now, outcome.detail};
    each_unfinished_run(state, batch->ids, [&](const Job& jobs) {
        if (jobs.state == JobState::queued) update(state, jobs, ended(jobs, JobState::failed, end));
    });
}

void withdraw_attempt(State& state, const Job& before, const Outcome& outcome) {
    const auto batch = batch_of(state, before.batch);
    const Attempt& attempt = before.attempts.back();
    Job job = before;
    job.attempts.pop_back();
    if (job.cancel_requested) {
        update(state, before, ended(job, JobState::cancelled, {EndReason::user, state.now, "cancelled before it ran"}));
        return;
    }
    job = waiting(state, std::move(job), *batch);
    job.queued_at = before.queued_at;
    const std::string cause = outcome.detail.empty() ? "it was not launched" : outcome.detail;
    update(state, before, job, {.detail = attempt.worker + ": " + cause});
    if (outcome.ending != Ending::refused) return;
    note_refusal(state, *batch, attempt, outcome);
    fail_if_directory_is_gone(state, job, attempt, outcome);
}

std::string describe_cause(const Attempt& attempt) {
    const Outcome& outcome = attempt.outcome.value();
    if (outcome.stopped == StopCause::timeout) return "it reached its --time limit";
    if (outcome.stopped == StopCause::preempted) return "it was preempted";
    if (outcome.stopped == StopCause::vram_exceeded || outcome.stopped == StopCause::vram_outgrown)
        return attempt.overuse.empty() && !attempt.strays.empty() ? describe_stray_use(attempt.strays.front())
                                                                  : attempt.overuse;
    if (outcome.stopped == StopCause::cancel) return attempt.stopping ? "it was cancelled" : "its terminal hung up";
    return outcome.detail.empty() ? fmt::format("exit code {}", outcome.exit_code.value_or(0)) : outcome.detail;
}

}  // namespace

std::string describe_outcome(const Attempt& attempt) {
    const bool was_killed = attempt.outcome.value().outlasted_grace;
    return describe_cause(attempt) + (was_killed ? "; it outlasted its --grace, and was killed" : "");
}

void finish_attempt(State& state, const Job& before, Outcome outcome, const std::string& commit) {
    if (outcome.ending == Ending::refused || outcome.ending == Ending::withdrawn) {
        withdraw_attempt(state, before, outcome);
        return;
    }
    const auto batch = batch_of(state, before.batch);
    Job job = before;
    Attempt& attempt = job.attempts.back();
    // The worker's clock knows when a job ended during an outage, but it may be off.
    outcome.at = std::clamp(outcome.at.value_or(state.now), std::min(attempt.started_at, state.now), state.now);
    attempt.outcome = outcome;
    if (!commit.empty()) attempt.commit = commit;
    Ruling ruling = rule_on(state, job, *batch, outcome);
    std::string detail = describe_outcome(attempt);
    if (job.cancel_requested && (!ruling.end || ruling.end == EndReason::lost)) ruling = {EndReason::user};
    const Request& request = request_of(job, *batch);
    if (!ruling.end && (request.needs_input || (request.needs_terminal && outcome.stopped))) ruling = {EndReason::lost};
    if (ruling.end) {
        job = ended(job, state_for(*ruling.end, outcome), {*ruling.end, *outcome.at, std::move(detail)});
        update(state, before, job);
        note_attempt_ended(state, job);
        return;
    }
    job.retries_used += ruling.costs_a_retry ? 1 : 0;
    job.cut_off_before = job.cut_off_before || ruling.uses_the_cut_off;
    update(state, before, waiting(state, std::move(job), *batch), {.detail = "again, after: " + detail});
}

void revive_attempt(State& state, LaunchId launch, const api::Hello& hello) {
    const std::string& worker = hello.spec.name;
    const auto before = find_job(state, launch.job);
    if (!before || before->attempts.empty() || before->current_launch() != launch) return;
    const bool failed_as_lost = before->end && before->end->reason == EndReason::lost;
    const bool waits = before->state == JobState::queued || before->state == JobState::held;
    const bool is_accounted_for = before->attempts.back().epoch == hello.epoch() || hello.holds(launch);
    if ((!failed_as_lost && !waits) || !is_accounted_for) return;
    Job job = *before;
    job.state = JobState::running;
    job.end.reset();
    job.approval.reset();
    job.on_hold = false;
    job.awaits_dependencies = false;
    job.attempts.back().outcome.reset();
    job.attempts.back().worker = worker;
    if (waits && !request_of(job, *batch_of(state, job.batch)).preemptible)
        job.retries_used = std::max(0, job.retries_used - 1);
    update(state, *before, job, {.detail = "it was not lost: " + worker + " is back"});
    if (failed_as_lost) restore_dependants(state, job.id());
}

void forgive_refusals(State& state, JobId batch, const std::function<bool(const Refusal&)>& which) {
    auto refusals = batch_of(state, batch)->refusals;
    std::erase_if(refusals, which);
    set_refusals(state, batch, std::move(refusals));
}

void forgive_worker(State& state, const std::string& worker) {
    std::erase_if(state.refused_batches, [&](JobId batch) { return !state.live_batches.contains(batch); });
    for (const JobId batch : state.refused_batches) {
        forgive_refusals(state, batch,
                         [&](const Refusal& refusal) { return refusal.worker == worker && refusal.pool.empty(); });
    }
}

void forgive_passing_faults(State& state) {
    auto& deadlines = state.fault_deadlines;
    while (!deadlines.empty() && deadlines.begin()->first <= state.now) {
        const JobId batch = deadlines.extract(deadlines.begin()).mapped();
        if (!state.live_batches.contains(batch)) continue;
        forgive_refusals(state, batch, [](const Refusal& refusal) { return refusal.reason == Reason::worker_fault; });
    }
}

}  // namespace berth::core
