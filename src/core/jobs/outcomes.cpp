#include "core/jobs/outcomes.h"

#include "core/jobs/admission.h"
#include "core/jobs/avoidance.h"
#include "core/jobs/dependencies.h"
#include "core/jobs/explanation.h"
#include "core/jobs/vram_auto.h"
#include "model/job_notes.h"

namespace berth::core {
namespace {

constexpr Duration fault_pause = 15s;

// What is to become of the job: an end, or another turn in the queue.
struct Ruling {
    std::optional<EndReason> end;
    bool costs_a_retry = false;
    bool uses_the_cut_off = false;
    bool ends_a_slice = false;
};

Ruling retry_or_end(const Job& job, const Batch& batch, EndReason reason) {
    if (job.retries_used < batch.retries) return {.costs_a_retry = true};
    return {reason};
}

Ruling rule_on_loss(const Job& job, const Batch& batch) {
    return request_of(job, batch).preemptible ? Ruling{} : retry_or_end(job, batch, EndReason::lost);
}

// Another allocation would not help a job that had nearly all of this one.
bool deserves_another_allocation(const JobTable& table, const Job& job) {
    const Attempt& attempt = job.attempts.back();
    const auto& terms = table.node(attempt.worker).terms;
    const auto usable = terms ? terms->usable_time : std::nullopt;
    return !job.cut_off_before && (!usable || table.now() - attempt.started_at < *usable * 9 / 10);
}

bool was_measured_over_mem(const Attempt& attempt) {
    return attempt.use && is_over_mem(attempt.claim, *attempt.use);
}

Ruling rule_on(const JobTable& table, const Job& job, const Batch& batch, const Outcome& outcome) {
    if (!outcome.stopped) {
        if (outcome.ending == Ending::launch_error) return {EndReason::launch_error};
        if (outcome.ending == Ending::lost) return rule_on_loss(job, batch);
        if (outcome.exit_code == 0) return {EndReason::exit};
        // A job can grow so fast that the kernel stops it before berth does.
        const Attempt& attempt = job.attempts.back();
        if (outcome.out_of_memory && was_measured_over_mem(attempt) &&
            table.node(attempt.worker).spec.mem_overuse == Overuse::stop)
            return {EndReason::mem_exceeded};
        return retry_or_end(job, batch, outcome.ending == Ending::signalled ? EndReason::signal : EndReason::exit);
    }
    const int slices = request_of(job, batch).slices;
    if (slices > 1 && (outcome.stopped == StopCause::timeout || outcome.stopped == StopCause::allocation_end))
        return job.slices_used + 1 < slices ? Ruling{.ends_a_slice = true} : Ruling{EndReason::timeout};
    switch (*outcome.stopped) {
        case StopCause::cancel:
            return {EndReason::user};
        case StopCause::timeout:
            return {EndReason::timeout};
        case StopCause::vram_exceeded:
            return {EndReason::vram_exceeded};
        case StopCause::mem_exceeded:
            return {EndReason::mem_exceeded};
        case StopCause::idle:
            return {EndReason::idle};
        case StopCause::preempted:
        case StopCause::vram_outgrown:
            return {};
        case StopCause::allocation_end:
            if (deserves_another_allocation(table, job)) return {.uses_the_cut_off = true};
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

void note_refusal(JobTable& table, const Batch& batch, const Attempt& attempt, const Outcome& outcome) {
    const Reason reason = outcome.refusal.value_or(Reason::worker_fault);
    const std::string& pool = table.node(attempt.worker).spec.pool;
    Refusal refusal{attempt.worker, reason == Reason::worker_fault ? "" : pool, reason, outcome.detail};
    if (reason == Reason::no_user && !table.config().policy.shared)
        refusal.detail +=
            "; create that user there, start the worker as another user than root, or set jobs_as_root = true under "
            "[worker] there";
    auto refusals = batch.refusals;
    if (!contains(refusals, refusal)) refusals.push_back(refusal);
    table.set_refusals(batch.id(), std::move(refusals));
    if (reason == Reason::worker_fault) table.forgive_faults_at(table.now() + fault_pause, batch.id());
}

// A directory that is gone from the very machine where the job was submitted will not turn up elsewhere.
void fail_if_directory_is_gone(JobTable& table, const Job& job, const Attempt& attempt, const Outcome& outcome) {
    const auto batch = table.batch(job.batch);
    const WorkerSpec& spec = table.node(attempt.worker).spec;
    if (outcome.refusal != Reason::no_directory || !spec.local || spec.host != batch->submit_host) return;
    if (explain_job(table, job, sched::PoolSeat::left_open).verdict != Verdict::unschedulable) return;
    const JobEnd end{EndReason::launch_error, table.now(), outcome.detail};
    table.each_unfinished_run(batch->ids, [&](const Job& jobs) {
        if (jobs.state == JobState::queued) table.update(jobs, ended(jobs, JobState::failed, end));
    });
}

void withdraw_attempt(JobTable& table, const Job& before, const Outcome& outcome) {
    const auto batch = table.batch(before.batch);
    const Attempt& attempt = before.attempts.back();
    Job job = before;
    job.attempts.pop_back();
    if (job.cancel_requested) {
        table.update(before,
                     ended(job, JobState::cancelled, {EndReason::user, table.now(), "cancelled before it ran"}));
        return;
    }
    job = waiting(table, std::move(job), *batch);
    job.queued_at = before.queued_at;
    const std::string cause = outcome.detail.empty() ? "it was not launched" : outcome.detail;
    table.update(before, job, {.detail = attempt.worker + ": " + cause});
    if (outcome.ending != Ending::refused) return;
    note_refusal(table, *batch, attempt, outcome);
    fail_if_directory_is_gone(table, job, attempt, outcome);
}

std::string describe_oom_kill(const Attempt& attempt) {
    std::string killed = "killed because the machine ran out of memory";
    const auto peak = attempt.outcome.value().peak_with_cache;
    if (attempt.claim.mem == 0) return killed + "; it gave no --mem, so none was kept for it";
    if (was_measured_over_mem(attempt)) return killed + "; " + describe_mem_overuse(attempt.claim, attempt.use.value());
    if (!peak) return killed;
    return fmt::format("{}; it held up to {}, cached files included, and its claim was {}", killed, format_size(*peak),
                       format_size(attempt.claim.mem));
}

std::string describe_cause(const Attempt& attempt) {
    const Outcome& outcome = attempt.outcome.value();
    if (outcome.stopped == StopCause::timeout) return "it reached its --time limit";
    if (outcome.stopped == StopCause::preempted) return "it was preempted";
    if (outcome.stopped == StopCause::idle)
        return fmt::format("its cards were idle for {}, so --idle-timeout or job_idle_timeout stopped it",
                           format_duration(attempt.use.value_or(UseSummary{}).idle_now));
    if (outcome.stopped == StopCause::mem_exceeded)
        return describe_mem_overuse(attempt.claim, attempt.use.value_or(UseSummary{}));
    if (outcome.out_of_memory) return describe_oom_kill(attempt);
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

void take_start(Attempt& attempt, const api::Started& start) {
    if (!start.commit.empty()) attempt.commit = start.commit;
    if (start.pid == 0) return;
    attempt.pid = start.pid;
    attempt.port = start.port;
    attempt.changed_files = start.changed_files;
    attempt.own_checkpoints = start.own_checkpoints;
}

void finish_attempt(JobTable& table, const Job& before, Outcome outcome, const api::Started& start) {
    if (outcome.ending == Ending::refused || outcome.ending == Ending::withdrawn) {
        withdraw_attempt(table, before, outcome);
        return;
    }
    const auto batch = table.batch(before.batch);
    Job job = table.with_latest_use(before);
    Attempt& attempt = job.attempts.back();
    if (const auto ahead = std::exchange(attempt.outcome_ahead, {}); ahead && outcome.ending == Ending::lost) {
        outcome = *ahead;
        outcome.notes.emplace_back(NoteCode::handover_failed,
                                   "its rented worker went before all of its files were through");
    }
    if (attempt.stopping && outcome.stopped == api::as_told_to_workers(*attempt.stopping))
        outcome.stopped = attempt.stopping;
    // The worker's clock knows when a job ended during an outage, but it may be off.
    outcome.at = std::clamp(outcome.at.value_or(table.now()), std::min(attempt.started_at, table.now()), table.now());
    attempt.outcome = outcome;
    take_start(attempt, start);
    // A cancel reaches the worker even when it cannot be recorded.
    if (outcome.stopped == StopCause::cancel && !attempt.stopping && !batch->request.needs_terminal)
        attempt.stopping = StopCause::cancel;
    Ruling ruling = rule_on(table, job, *batch, outcome);
    std::string detail = describe_outcome(attempt);
    if (job.cancel_requested && (!ruling.end || ruling.end == EndReason::lost)) ruling = {EndReason::user};
    const Request& request = request_of(job, *batch);
    if (request.slices > 1 && (ruling.ends_a_slice || ruling.end == EndReason::timeout))
        detail += fmt::format(", in slice {} of {}", job.slices_used + 1, request.slices);
    if (!ruling.end && (request.needs_input || (request.needs_terminal && outcome.stopped))) ruling = {EndReason::lost};
    if (ruling.end) {
        job = ended(job, state_for(*ruling.end, outcome), {*ruling.end, *outcome.at, std::move(detail)});
        table.update(before, job);
        note_attempt_ended(table, job);
        return;
    }
    job.retries_used += ruling.costs_a_retry ? 1 : 0;
    job.slices_used += ruling.ends_a_slice ? 1 : 0;
    job.cut_off_before = job.cut_off_before || ruling.uses_the_cut_off;
    table.update(before, kept_away(table, waiting(table, std::move(job), *batch), *batch),
                 {.detail = "again, after: " + detail});
}

void revive_attempt(JobTable& table, LaunchId launch, const api::Hello& hello) {
    const std::string& worker = hello.spec.name;
    const auto before = table.find(launch.job);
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
    if (waits && !request_of(job, *table.batch(job.batch)).preemptible)
        job.retries_used = std::max(0, job.retries_used - 1);
    table.update(*before, job, {.detail = "it was not lost: " + worker + " is back"});
    if (failed_as_lost) restore_dependants(table, job.id());
}

void forgive_refusals(JobTable& table, JobId batch, const std::function<bool(const Refusal&)>& which) {
    auto refusals = table.batch(batch)->refusals;
    std::erase_if(refusals, which);
    table.set_refusals(batch, std::move(refusals));
}

void forgive_worker(JobTable& table, const std::string& worker) {
    for (const JobId batch : table.refused_batches()) {
        forgive_refusals(table, batch,
                         [&](const Refusal& refusal) { return refusal.worker == worker && refusal.pool.empty(); });
    }
}

void forgive_worker_faults(JobTable& table) {
    while (const auto batch = table.take_batch_to_forgive()) {
        if (!table.live_batches().contains(*batch)) continue;
        forgive_refusals(table, *batch, [](const Refusal& refusal) { return refusal.reason == Reason::worker_fault; });
    }
}

}  // namespace berth::core
