#include "server/core/jobs/running/outcomes.h"

#include "model/job_notes.h"
#include "server/core/jobs/files/checkpoints.h"
#include "server/core/jobs/running/attempt_text.h"
#include "server/core/jobs/running/callbacks.h"
#include "server/core/jobs/running/memory_use.h"
#include "server/core/jobs/running/pruning.h"
#include "server/core/jobs/waiting/admission.h"
#include "server/core/jobs/waiting/avoidance.h"
#include "server/core/jobs/waiting/dependencies.h"
#include "server/core/jobs/waiting/explanation.h"
#include "server/core/jobs/waiting/vram_auto.h"

namespace berth::core {
namespace {

constexpr Duration fault_pause = 15s;

Circumstances circumstances_of(const JobTable& table, const Attempt& attempt) {
    const sched::Node* node = table.scheduler().fleet().find(attempt.deciding_part().worker);
    const auto& pools = table.config().pools;
    const auto pool = std::ranges::find(pools, attempt.part(0).pool, &PoolSettings::name);
    const auto usable = pool == pools.end() ? std::nullopt : pool->usable_time();
    return {.stops_jobs_over_mem = node != nullptr && node->spec.mem_overuse == Overuse::stop,
            .had_the_whole_allocation = usable && table.now() - attempt.started_at() >= *usable * 9 / 10};
}

// Where some parts of a gang run before another is refused, each try leaves an attempt behind. So tries grow rarer.
Duration pause_after_fault(const Job& job) {
    constexpr ptrdiff_t most_doublings = 8;
    const auto latest_first = std::views::reverse(job.attempts);
    const auto ran = std::ranges::find_if(
        latest_first, [](const Attempt& attempt) { return has_run(attempt.deciding_part().outcome.value()); });
    return fault_pause * (1 << std::clamp<ptrdiff_t>(std::distance(latest_first.begin(), ran) - 1, 0, most_doublings));
}

bool has_run_somewhere(const JobTable& table, const Job& job) {
    bool has_run =
        !job.attempts.empty() || table.live_batches().at(job.batch)[static_cast<size_t>(JobState::succeeded)] > 0;
    table.each_run(table.batch(job.batch)->ids, {JobState::running}, [&](const Job& sibling) {
        has_run = has_run || sibling.attempts.back().parts.front().pid.has_value();
    });
    return has_run;
}

// Once an image has worked, a failure is more likely the registry's or the runtime's, and must not end a whole sweep.
// The same holds for a set-up in a pool, whose workers are alike.
bool is_passing(const JobTable& table, const Job& job, const AttemptPart& part) {
    const auto reason = part.outcome.value().refusal;
    const bool may_be = reason == Reason::no_image || reason == Reason::no_runtime ||
                        (reason == Reason::setup_failed && !part.pool.empty());
    return may_be && has_run_somewhere(table, job);
}

void note_refusal(JobTable& table, const Job& job, const AttemptPart& part) {
    const Outcome& outcome = part.outcome.value();
    const Reason reason = outcome.refusal.value_or(Reason::worker_fault);
    const bool passes = reason == Reason::worker_fault || is_passing(table, job, part);
    Refusal refusal{part.worker, passes ? "" : part.pool,
                    passes && reason != Reason::no_runtime ? Reason::worker_fault : reason, outcome.detail, passes};
    if (reason == Reason::no_user && !table.config().policy.shared)
        refusal.detail +=
            "; create that user there, start the worker as another user than root, or set jobs_as_root = true under "
            "[worker] there";
    auto refusals = table.batch(job.batch)->refusals;
    if (!contains(refusals, refusal)) refusals.push_back(refusal);
    table.set_refusals(job.batch, std::move(refusals));
    if (reason == Reason::setup_failed && !outcome.last_line.empty()) {
        table.amend(job.batch, [&](Batch& batch) {
            batch.setup_trouble =
                fmt::format("on {}, its --setup ended with: {:.2000}", part.worker, outcome.last_line);
        });
    }
    if (passes)
        table.deadlines().add(Due::worker_fault_forgiven, table.now() + pause_after_fault(job),
                              IdRange::only(job.batch));
}

// An image or a set-up that has failed on every worker is at fault itself. A directory that is gone from the very
// machine where the job was submitted will not turn up elsewhere.
void fail_if_hopeless(JobTable& table, const Job& job, const AttemptPart& part) {
    const auto batch = table.batch(job.batch);
    const Outcome& outcome = part.outcome.value();
    const sched::Node* node = table.scheduler().fleet().find(part.worker);
    const bool is_gone = outcome.refusal == Reason::no_directory && node != nullptr && node->spec.local &&
                         node->spec.host == batch->submit_host;
    const auto of_its_own = std::ranges::find_if(batch->refusals, [](const Refusal& each) {
        return each.reason == Reason::no_image || each.reason == Reason::setup_failed;
    });
    if (!is_gone && (outcome.ending != Ending::refused || of_its_own == batch->refusals.end())) return;
    if (explain_job(table, job, sched::PoolSeat::left_open).verdict != Verdict::unschedulable) return;
    const JobEnd end{EndReason::launch_error, table.now(), is_gone ? outcome.detail : of_its_own->detail};
    table.each_unfinished_run(batch->ids, [&](const Job& jobs) {
        if (jobs.state == JobState::queued) table.update(jobs, ended(jobs, end));
    });
}

// A launch did not come about, which costs the job neither a retry nor its place in the queue.
void withdraw_attempt(JobTable& table, const Job& before, Job job) {
    drop_old_copies(table, job, job.cancel_requested);
    const Attempt attempt = job.attempts.back();
    const auto ran = [](const AttemptPart& part) { return has_run(part.outcome.value()); };
    if (std::ranges::none_of(attempt.parts, ran)) job.attempts.keep_first(job.attempts.size() - 1);
    if (job.cancel_requested) {
        table.update(before, ended(job, {EndReason::user, table.now(), "cancelled before it ran"}));
        return;
    }
    const auto batch = table.batch(job.batch);
    job = waiting(table, std::move(job), *batch);
    job.queued_at = before.queued_at;
    const AttemptPart& deciding = attempt.deciding_part();
    table.update(before, job, {.detail = deciding.worker + ": " + describe_part(deciding)});
    for (const AttemptPart& part : attempt.parts) {
        if (part.outcome.value().ending == Ending::refused) note_refusal(table, job, part);
    }
    for (const AttemptPart& part : attempt.parts) fail_if_hopeless(table, job, part);
}

}  // namespace

void conclude_attempt(JobTable& table, const Job& before, Job job) {
    const Attempt& attempt = job.attempts.back();
    const auto batch = table.batch(before.batch);
    Circumstances circumstances = circumstances_of(table, attempt);
    if (const auto neighbour = blame_for_crowding(table, job.id(), attempt.deciding_part())) {
        job.crowded_out_by.push_back(*neighbour);
        circumstances.was_crowded_out = true;
    }
    const Ruling ruling = rule_on(job, *batch, circumstances);
    job.requeue_requested = false;
    // Input that rank 0 may have read cannot be given again.
    const bool has_used_its_input = batch->request.needs_input && has_run(attempt.part(0).outcome.value());
    if (!has_run(attempt.deciding_part().outcome.value()) && !has_used_its_input)
        return withdraw_attempt(table, before, std::move(job));

    drop_old_copies(table, job, ruling.end.has_value());
    std::string detail = describe_outcome(attempt);
    const int slices = request_of(job, *batch).slices;
    if (slices > 1 && (ruling.cost == Cost::a_slice || ruling.end == EndReason::timeout))
        detail += fmt::format(", in slice {} of {}", job.slices_used + 1, slices);
    const Duration time_run = job.time_run.value_or(0s) + (attempt.ended_at().value() - attempt.started_at());
    const Outcome& outcome = attempt.deciding_part().outcome.value();
    if (ruling.end && has_succeeded(outcome)) {
        table.learn_length(job, time_run);
        note_whole_run(table, job);
    }
    job.time_run = outcome.stopped ? std::optional(time_run) : std::nullopt;
    if (ruling.end) {
        job = ended(job, {*ruling.end, attempt.ended_at().value(), std::move(detail)});
        table.update(before, job);
        note_attempt_ended(table, job);
        return;
    }
    job.retries_used += ruling.cost == Cost::a_retry ? 1 : 0;
    job.slices_used += ruling.cost == Cost::a_slice ? 1 : 0;
    job.cut_off_before = job.cut_off_before || ruling.cost == Cost::its_one_cut_off;
    table.update(before, kept_away(table, waiting(table, std::move(job), *batch), *batch),
                 {.detail = "again, after: " + detail});
}

void revive_attempt(JobTable& table, LaunchId launch, const api::Hello& hello) {
    const std::string& worker = hello.spec.name;
    const auto before = table.find(launch.job);
    if (!before || before->attempts.empty() || !before->attempts.back().has_launch(launch.number)) return;
    // Once its other parts have been stopped, it cannot go on.
    const auto is_in_the_way = [&](const AttemptPart& part) {
        return part.launch != launch.number && !(part.outcome && has_succeeded(*part.outcome));
    };
    if (std::ranges::any_of(before->attempts.back().parts, is_in_the_way)) return;
    // A later attempt has taken over its files, although that one was withdrawn again.
    const auto is_newer = [&](const CheckpointCopy& copy) {
        return copy.generation > before->attempts.back().first_launch();
    };
    if (std::ranges::any_of(before->copies, is_newer)) return;
    const bool failed_as_lost = before->end && before->end->reason == EndReason::lost;
    const bool waits = before->state == JobState::queued || before->state == JobState::held;
    const bool is_accounted_for = before->part(launch).epoch == hello.epoch() || hello.holds(launch);
    if ((!failed_as_lost && !waits) || !is_accounted_for) return;
    // The `berth run` that fed it has seen it end, and has gone.
    if (failed_as_lost && table.batch(before->batch)->request.needs_its_client()) return;
    Job job = *before;
    job.state = JobState::running;
    job.end.reset();
    job.approval.reset();
    job.on_hold = false;
    job.hold_note.reset();
    job.awaits_dependencies = job.awaits_checkpoints = job.awaits_service = false;
    forget_stray(job, launch.number);
    set_missed(job, job.attempts.back().first_launch(), false);
    job.part(launch).outcome.reset();
    job.part(launch).worker = worker;
    if (waits && !request_of(job, *table.batch(job.batch)).preemptible)
        job.retries_used = std::max(0, job.retries_used - 1);
    table.update(*before, job, {.detail = "it was not lost: " + worker + " is back"});
    if (!failed_as_lost) return;
    renew_callbacks(table, job.batch);
    restore_dependants(table, job.id());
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
    while (const auto batch = table.deadlines().take(Due::worker_fault_forgiven, table.now())) {
        if (!table.live_batches().contains(batch->first)) continue;
        forgive_refusals(table, batch->first, [](const Refusal& refusal) {
            return refusal.passes || refusal.reason == Reason::worker_fault;
        });
    }
}

}  // namespace berth::core
