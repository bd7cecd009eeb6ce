#include "core/jobs/submission.h"

#include "core/jobs/admission.h"
#include "core/jobs/dependencies.h"
#include "core/jobs/draft.h"
#include "core/jobs/explanation.h"
#include "sched/explain.h"

namespace berth::core {
namespace {

constexpr Duration longest_grace = 15min;
constexpr size_t longest_key = 1024;

Resources with_defaults(Resources resources, const Resources& defaults) {
    for (const auto& [key, value] : defaults) {
        if (key != "gpus" || !resources.contains("vram")) resources.emplace(key, value);
    }
    return resources;
}

bool has_only_its_own_machine(const JobTable& table) {
    return table.config().server.listen.empty() &&
           std::ranges::all_of(table.scheduler().fleet().nodes(),
                               [](const auto& entry) { return entry.second.spec.local; });
}

// Tries the whole batch on a copy of the scheduler.
void require_start_now(const JobTable& table, const Job& jobs, const Batch& batch, const Why& why) {
    if (why.verdict != Verdict::startable)
        fail(Fault::cannot_start_now, "it cannot start now (--now): {}", why.summary);
    sched::Scheduler trial = table.scheduler();
    trial.enqueue(shape_of(jobs, batch), {jobs.ids, table.now()});
    const auto started = std::ssize(trial.fill(table.now()).starts);
    if (started < jobs.ids.size()) {
        fail(Fault::cannot_start_now, "only {} of the {} jobs can start now (--now), so none was queued", started,
             jobs.ids.size());
    }
}

// Only a pass finds out whether a job would preempt others, or whether an older one would take its room first.
Why forecast(const JobTable& table, const Job& jobs, const Batch& batch, Why as_things_are) {
    sched::Scheduler trial = table.scheduler();
    const sched::Shape shape = shape_of(jobs, batch);
    trial.enqueue(shape, {IdRange::only(jobs.id()), table.now()});
    const auto starts = trial.schedule(table.now()).starts;
    if (std::ranges::any_of(starts, [&](const sched::Start& start) { return start.launch.job == jobs.id(); }))
        return as_things_are;
    Why why = sched::explain(trial, shape, jobs.id(), table.now());
    const bool is_news = why.reason == Reason::preempting || as_things_are.verdict == Verdict::startable;
    return is_news ? why : as_things_are;
}

bool leaves_gpus_unused(const JobTable& table, const Request& request) {
    if (request.wants_cards()) return false;
    return std::ranges::any_of(table.scheduler().fleet().nodes(), [&](const auto& entry) {
        const WorkerSpec& spec = entry.second.spec;
        return spec.gpu && !spec.cards.empty() && sched::answers_to(spec, request.host);
    });
}

// These end only when somebody steps in, or a machine mends.
bool is_standstill(std::optional<Reason> reason) {
    return contains(std::array{Reason::draining, Reason::worker_offline, Reason::worker_fault, Reason::unhealthy,
                               Reason::pool_paused},
                    reason);
}

api::Submitted reply_for(const JobTable& table, const Batch& batch, Why why, Strings warnings) {
    const bool is_pinned = names_a_worker(batch.request.host);
    if (why.verdict == Verdict::unschedulable) {
        warnings.push_back("unschedulable: " + why.summary);
    } else if (why.reason == Reason::approval) {
        warnings.push_back("held: " + why.summary);
    } else if (why.verdict == Verdict::waiting &&
               (is_standstill(why.reason) || (is_pinned && why.reason != Reason::dependency))) {
        warnings.push_back(why.summary);
    }
    return {.first_id = batch.ids.first,
            .last_id = batch.ids.last,
            .count = batch.ids.size(),
            .warnings = std::move(warnings),
            .why = std::move(why),
            .leaves_gpus_unused = leaves_gpus_unused(table, batch.request)};
}

}  // namespace

Strings revise_request(const JobTable& table, const Caller& caller, const Resources& resources, Request& request) {
    const int priority_before = request.priority;
    apply_resources(resources, request);
    if (request.priority > std::max(0, priority_before) && !caller.admin) {
        fail(Fault::forbidden, "only an admin may raise a priority above 0; lower your other jobs instead");
    }
    // A cancel, a time limit and a preemption all wait for it.
    if (resources.contains("grace") && request.grace > longest_grace && !caller.admin) {
        fail(Fault::forbidden, "only an admin may give a --grace over {}", format_duration(longest_grace));
    }
    if (!request.pool.empty() && std::ranges::count(table.config().pools, request.pool, &PoolSettings::name) == 0) {
        Strings names;
        for (const auto& pool : table.config().pools) names.push_back(pool.name);
        fail(Fault::refused, "the config has no pool named '{}'{}", request.pool, suggestion(request.pool, names));
    }
    return settle_request(request);
}

std::string stored_key(const Caller& caller, const std::string& key) {
    if (key.size() > longest_key) fail(Fault::too_large, "the key is over the limit of {} bytes", longest_key);
    return key.empty() ? "" : caller.user + "/" + key;
}

Acceptance submit(JobTable& table, const Caller& caller, const api::Submission& submission) {
    const std::string key = stored_key(caller, submission.key);
    if (const auto earlier = key.empty() ? std::nullopt : table.store().batch_with_key(key)) {
        const auto batch = table.batch(*earlier);
        if (batch->command != submission.command || batch->cwd != submission.cwd) {
            fail(Fault::key_reused, "that key was used for another command, as {}", name_jobs({batch->ids}));
        }
        return {*earlier};
    }
    auto [batch, lines, warnings] = draft_batch(submission, table.last_id() + 1);
    batch.submitted_at = table.now();
    batch.request.user = caller.user;
    std::ranges::move(
        revise_request(table, caller, with_defaults(submission.resources, table.config().defaults), batch.request),
        std::back_inserter(warnings));
    table.require_known(batch.after);
    table.require_known(batch.after_any);
    if (table.config().snapshots_by_default && !submission.snapshot && !submission.no_snapshot) {
        if (submission.can_snapshot) fail(Fault::snapshot_wanted, "[defaults] has snapshot = true, so send one first");
        warnings.emplace_back(
            "[defaults] has snapshot = true, but this client sent none, so the job runs the live code");
    }
    if (submission.cwd_missing && has_only_its_own_machine(table)) {
        fail(Fault::refused, "the directory {} does not exist; create it, or give another --cwd", batch.cwd.bytes);
    }
    if (submission.cwd_missing) warnings.push_back(fmt::format("there is no directory {} here", batch.cwd.bytes));

    Job jobs{.ids = batch.ids, .batch = batch.id(), .queued_at = table.now(), .on_hold = submission.hold};
    jobs = waiting(table, std::move(jobs), batch);
    jobs.awaits_dependencies = has_unfinished_dependencies(table, batch);
    if (!submission.dry_run) table.require_room_on_disk();
    table.backlog_of(caller.user).require_room_for(batch);
    table.backlog_of(caller.user).require_room_for(jobs, batch);
    const auto held_in_vain =
        jobs.state == JobState::held ? explain_if_unschedulable(table, jobs, batch) : std::nullopt;
    if (held_in_vain) warnings.push_back("unschedulable: " + held_in_vain->summary);
    if (submission.dry_run || submission.now || submission.refuse_unschedulable) {
        Job unstored = jobs;
        unstored.ids = IdRange::only(0);
        unstored.end = end_by_failed_dependency(table, batch);
        Why why = explain_job(table, unstored, batch,
                              submission.dry_run ? sched::PoolSeat::worked_out : sched::PoolSeat::left_open);
        if (submission.dry_run) {
            const bool is_ready = why.verdict == Verdict::waiting || why.verdict == Verdict::startable;
            if (is_ready && !jobs.awaits_dependencies) why = forecast(table, jobs, batch, why);
            if (unstored.end) warnings.push_back("cancelled: " + why.summary);
            api::Submitted reply = reply_for(table, batch, why, std::move(warnings));
            reply.first_id = reply.last_id = std::nullopt;
            return {.dry_run = std::move(reply)};
        }
        why = held_in_vain.value_or(why);
        if (why.verdict == Verdict::unschedulable) {
            fail(Fault::unschedulable, "unschedulable: {}{}", why.summary,
                 why.hints.empty() ? "" : "; " + why.hints.front());
        }
        if (submission.now) require_start_now(table, jobs, batch, why);
    }

    accept(table, caller, batch, submission.context, key, lines, jobs);
    return {batch.id(), std::move(warnings)};
}

api::Submitted answer_to(const JobTable& table, const Acceptance& acceptance) {
    if (acceptance.dry_run) return *acceptance.dry_run;
    const auto batch = table.batch(acceptance.batch);
    const Job first = table.store().jobs(batch->ids, 1).at(0);
    Strings warnings = acceptance.warnings;
    if (first.state == JobState::cancelled) warnings.push_back("cancelled: " + first.end.value().detail);
    return reply_for(table, *batch, explain_job(table, first, sched::PoolSeat::left_open), std::move(warnings));
}

void accept(JobTable& table, const Caller& caller, const Batch& batch, const Context& context, const std::string& key,
            const std::vector<std::string_view>& lines, const Job& jobs) {
    table.add_batch(batch, context, key, lines, jobs);
    const std::string held_for = jobs.approval  ? "held for approval: " + jobs.approval->rule
                                 : jobs.on_hold ? "held"
                                                : "";
    table.record_event({caller.user, "submitted", held_for}, batch.ids);
    cancel_if_dependency_failed(table, jobs);
}

}  // namespace berth::core
