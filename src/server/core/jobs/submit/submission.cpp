#include "server/core/jobs/submit/submission.h"

#include "base/digest.h"
#include "base/json.h"
#include "sched/explain.h"
#include "server/core/jobs/files/parent_files.h"
#include "server/core/jobs/submit/after_each.h"
#include "server/core/jobs/submit/draft.h"
#include "server/core/jobs/submit/last.h"
#include "server/core/jobs/waiting/admission.h"
#include "server/core/jobs/waiting/dependencies.h"
#include "server/core/jobs/waiting/explanation.h"
#include "server/core/jobs/waiting/services.h"

namespace berth::core {
namespace {

constexpr Duration longest_grace = 15min;
constexpr size_t longest_key = 1024;
constexpr int64_t commands_in_a_dry_run = 5;

// It leaves out what a caller's machine adds, which may differ in a true repeat.
std::string digest_of(api::Submission& given) {
    // A job list may be very large, so it is set aside while the rest is copied, and its hash stands for it.
    auto lines = std::exchange(given.lines, std::nullopt);
    api::Submission submission = given;
    if (lines) submission.lines = RawText{sha256_hex(lines->bytes)};
    given.lines = std::move(lines);
    submission.context = {.overrides = std::move(submission.context.overrides),
                          .slurm = std::move(submission.context.slurm)};
    submission.snapshot.reset();
    submission.can_snapshot = submission.cwd_missing = submission.dry_run = false;
    submission.commit = submission.host = submission.session = submission.begin = "";
    return sha256_hex(to_compact_json(submission)).substr(0, 16);
}

api::Submission with_samples_drawn(api::Submission submission) {
    draw_samples(submission, submission.key);
    return submission;
}

Resources with_defaults(const api::Submission& submission, const Resources& defaults) {
    Resources resources = submission.resources;
    for (const auto& [key, value] : defaults) {
        const bool is_ruled_out = (key == "gpus" && resources.contains("vram")) ||
                                  ((key == "slices" || key == "preemptible") &&
                                   (submission.input || submission.context.terminal || submission.no_requeue));
        if (!is_ruled_out) resources.emplace(key, value);
    }
    return resources;
}

bool has_only_its_own_machine(const JobTable& table) {
    return table.config().server.listen.empty() &&
           std::ranges::all_of(table.scheduler().fleet().nodes(),
                               [](const auto& entry) { return entry.second.spec.local; });
}

sched::Scheduler scheduler_with(const JobTable& table, const Job& jobs, const Batch& batch, IdRange ids) {
    sched::Scheduler trial = table.scheduler();
    trial.note_submission(request_of(jobs, batch), jobs.ids.size());
    trial.enqueue(shape_of(jobs, batch), {ids, table.now(), 1, background_of(jobs, batch)});
    return trial;
}

// Tries the whole batch on a copy of the scheduler.
void require_start_now(const JobTable& table, const Job& jobs, const Batch& batch, const Why& why) {
    if (why.verdict != Verdict::startable)
        fail(Fault::cannot_start_now, "it cannot start now (--now): {}", why.summary);
    sched::Scheduler trial = scheduler_with(table, jobs, batch, jobs.ids);
    const auto started = std::ranges::count(trial.fill(table.now()).starts, 0, &sched::Start::rank);
    if (started < jobs.ids.size()) {
        fail(Fault::cannot_start_now, "only {} of the {} jobs can start now (--now), so none was queued", started,
             jobs.ids.size());
    }
}

// Only a pass finds out whether a job would preempt others, whether an older one would take its room first, or whether
// a reservation in its way would go.
Why try_in_a_pass(const JobTable& table, const Job& jobs, const Batch& batch, Why as_things_are) {
    sched::Scheduler trial = scheduler_with(table, jobs, batch, IdRange::only(jobs.id()));
    const sched::Shape shape = shape_of(jobs, batch);
    const auto starts = trial.schedule(table.now()).starts;
    const auto own = std::ranges::find(starts, jobs.id(), [](const sched::Start& start) { return start.launch.job; });
    if (own != starts.end() && as_things_are.verdict == Verdict::startable) return as_things_are;
    if (own != starts.end())
        return {
            .verdict = Verdict::startable, .summary = "it would start on " + own->worker, .needs = as_things_are.needs};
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
    return contains(std::array{Reason::draining, Reason::downtime, Reason::worker_offline, Reason::worker_fault,
                               Reason::unhealthy, Reason::pool_paused},
                    reason);
}

bool is_yet_to_get_in_line(const Why& why) {
    return contains(std::array{Reason::dependency, Reason::begin, Reason::service}, why.reason);
}

api::Submitted reply_for(const JobTable& table, const Batch& batch, Why why, Strings warnings) {
    const bool is_pinned = names_a_worker(batch.request.host);
    if (why.verdict == Verdict::unschedulable) {
        warnings.push_back("unschedulable: " + why.summary);
    } else if (why.reason == Reason::approval) {
        warnings.push_back("held: " + why.summary);
    } else if (why.verdict == Verdict::waiting &&
               (is_standstill(why.reason) || (is_pinned && !is_yet_to_get_in_line(why)))) {
        warnings.push_back(why.summary);
    }
    return {.first_id = batch.submission_ids().first,
            .last_id = batch.submission_ids().last,
            .count = batch.submission_ids().size(),
            .warnings = std::move(warnings),
            .why = std::move(why),
            .leaves_gpus_unused = leaves_gpus_unused(table, batch.request)};
}

void apply_defaults(const SubmissionDefaults& defaults, const api::Submission& submission, Draft& draft) {
    Batch& batch = draft.batch;
    if (defaults.snapshot && !batch.snapshot && !submission.no_snapshot) {
        if (submission.can_snapshot) fail(Fault::snapshot_wanted, "[defaults] has snapshot = true, so send one first");
        draft.warnings.emplace_back(
            "[defaults] has snapshot = true, but this client sent none, so the job runs the live code");
    }
    if (batch.request.needs_terminal && !submission.output.value_or(RawText{}).bytes.empty())
        fail(Fault::usage, "--pty keeps no log, so it goes without --output");
    batch.output = submission.output.value_or(RawText{batch.request.needs_terminal ? "" : defaults.output});
    if (!batch.output.bytes.empty() && !gives_each_job_a_file(batch))
        draft.warnings.emplace_back("several jobs have the same --output, and add to it; put {id} in it");
    batch.on_end = submission.on_end.value_or(RawText{defaults.on_end});
    batch.on_fail = submission.on_fail.value_or(RawText{defaults.on_fail});
    batch.notify = submission.notify.value_or(RawText{defaults.notify});
    batch.max_failures = submission.max_failures.value_or(defaults.max_failures);
}

std::optional<Time> begin_time(const std::string& text, Time now, Strings& warnings) {
    if (text.empty()) return std::nullopt;
    const Time time = parse_moment(text, now);
    if (time > now) return time;
    if (!text.starts_with('+')) warnings.push_back(fmt::format("--begin {} has passed", format_for_reader(time)));
    return std::nullopt;
}

// Completes the draft with what only the server knows, and gives its jobs as they would be stored.
Job admit(JobTable& table, const Caller& caller, const api::Submission& submission, Draft& draft) {
    auto& [batch, lines, warnings] = draft;
    batch.submitted_at = table.now();
    batch.request.user = caller.user;
    std::ranges::move(revise_request(table, caller, with_defaults(submission, table.config().defaults), batch.request),
                      std::back_inserter(warnings));
    table.require_known(batch.after);
    table.require_known(batch.after_any);
    table.require_known(batch.after_start);
    check_parents(table, batch);
    if (batch.needs) check_service_of(table, batch, warnings);
    batch.uses_files_of = jobs_whose_files_are_used_by(table, batch, submission.context, lines);
    apply_defaults(table.config().submission_defaults, submission, draft);
    if (!batch.setup.bytes.empty() && !batch.snapshot)
        fail(Fault::usage, "--setup needs --snapshot, since it runs in a job's own copy of the code");
    for (const SweepAxis& axis : batch.sweep) {
        if (keys_in(batch.setup.bytes).contains(axis.key))
            fail(Fault::usage, "--setup runs once for all jobs, so it cannot take {{{}}}; put that step in the command",
                 axis.key);
    }
    if (!batch.sweep.empty()) check_filled_sizes(texts_to_fill(batch, submission.context.overrides), batch.sweep);
    if (!batch.share.empty() && !table.config().policy.shared)
        warnings.emplace_back("--share has no effect on a personal server, which answers only you");
    if (submission.cwd_missing && has_only_its_own_machine(table))
        fail(Fault::refused, "the directory {} does not exist; create it, or give another --cwd", batch.cwd.bytes);
    if (submission.cwd_missing) warnings.push_back(fmt::format("there is no directory {} here", batch.cwd.bytes));
    if (submission.resources.contains("slices") && !batch.request.time && table.config().pools.empty())
        warnings.emplace_back("--slices has no effect without --time");
    Job jobs{.ids = batch.ids, .batch = batch.id(), .queued_at = table.now(), .on_hold = submission.hold};
    jobs = waiting(table, std::move(jobs), batch);
    jobs.awaits_dependencies = may_have_to_wait(table, batch);
    jobs.not_before = begin_time(submission.begin, table.now(), warnings);
    batch.needed_approval = jobs.approval.has_value();
    if (auto unseen = submission.unseen_warnings) {
        std::ranges::copy(warnings, std::back_inserter(*unseen));
        batch.unseen_warnings = fmt::format("{:.2000}", join(*unseen, "; "));
    }
    if (!submission.dry_run) table.require_room_on_disk();
    table.backlog_of(caller.user).require_room_for(batch);
    table.backlog_of(caller.user).require_room_for(jobs, batch);
    return jobs;
}

Why explain_unstored(const JobTable& table, Job jobs, const Batch& batch, sched::PoolSeat seat) {
    jobs.ids = IdRange::only(0);
    jobs.end = end_by_failed_dependency(table, batch, batch.id());
    jobs.awaits_dependencies = !awaited_by(table, batch, batch.id()).empty();
    return explain_job(table, jobs, batch, seat);
}

api::Submitted answer_to_dry_run(const JobTable& table, const Draft& draft, const Job& jobs) {
    const Batch& batch = draft.batch;
    Strings warnings = draft.warnings;
    Why why = explain_unstored(table, jobs, batch, sched::PoolSeat::worked_out);
    const bool is_ready = why.verdict == Verdict::waiting || why.verdict == Verdict::startable;
    if (is_ready && !is_yet_to_get_in_line(why)) why = try_in_a_pass(table, jobs, batch, why);
    if (why.verdict == Verdict::ended) warnings.push_back("cancelled: " + why.summary);
    api::Submitted reply = reply_for(table, batch, why, std::move(warnings));
    reply.first_id = reply.last_id = std::nullopt;
    for (int64_t i = 0; batch.templated && i < std::min(batch.ids.size(), commands_in_a_dry_run); ++i) {
        const std::string command =
            draft.lines.empty() ? "" : fill_for_job(draft.lines[static_cast<size_t>(i)], batch, batch.id() + i);
        reply.commands.push_back(draft.lines.empty() ? title_of("", table.command_of(batch, batch.id() + i)) : command);
    }
    return reply;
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

std::optional<JobId> earlier_batch_with(const JobTable& table, const std::string& key, const std::string& digest) {
    const auto earlier = key.empty() ? std::nullopt : table.store().batch_with_key(key);
    if (!earlier) return std::nullopt;
    // Releases up to 1.1.0 stored no digest.
    const auto batch = table.batch(*earlier);
    if (batch->request_digest == digest || batch->request_digest.empty()) return earlier;
    fail(Fault::key_reused, "that key was used for another submission, as {}", name_jobs({batch->submission_ids()}));
}

void check_parents(const JobTable& table, const Batch& batch) {
    table.each_batch(batch.uses_checkpoints_of_after() ? batch.after : IdRanges(), [&](const Batch& parent,
                                                                                       IdRange ids) {
        if (parent.request.user != batch.request.user)
            fail(Fault::forbidden, "job {} belongs to {}; {{parent_dir}} and {{parent_dirs}} are only of your own jobs",
                 ids.first, parent.request.user);
    });
}

CheckedSubmission::CheckedSubmission(api::Submission given)
    : submission(with_samples_drawn(std::move(given))), digest(submission.key.empty() ? "" : digest_of(submission)) {
    if (submission.after_each.empty()) drafts.push_back(draft_batch(submission, 0));
}

Acceptance submit(JobTable& table, const Caller& caller, CheckedSubmission&& checked) {
    auto& [submission, digest, drafts] = checked;
    const std::string key = stored_key(caller, submission.key);
    if (const auto earlier = earlier_batch_with(table, key, digest)) {
        const auto batch = table.batch(*earlier);
        if (batch->command != submission.command || batch->cwd != submission.cwd)
            fail(Fault::key_reused, "that key was used for another command, as {}", name_jobs({batch->ids}));
        return {*earlier};
    }
    if (drafts.empty()) drafts = draft_after_each(table, caller, submission);
    if (submission.after_each.empty()) drafts[0].batch.ids = drafts[0].batch.ids.moved_by(table.last_id() + 1);
    std::vector<Job> runs;
    for (Draft& draft : drafts) runs.push_back(admit(table, caller, submission, draft));
    Draft& first = drafts.front();
    first.batch.request_digest = digest;
    const auto held_in_vain = runs.front().state == JobState::held
                                  ? explain_if_unschedulable(table, runs.front(), first.batch)
                                  : std::nullopt;
    if (held_in_vain) first.warnings.push_back("unschedulable: " + held_in_vain->summary);
    if (submission.dry_run) return {.dry_run = answer_to_dry_run(table, first, runs.front())};
    if (submission.now || submission.refuse_unschedulable) {
        const Why why = held_in_vain ? *held_in_vain
                                     : explain_unstored(table, runs.front(), first.batch, sched::PoolSeat::left_open);
        if (why.verdict == Verdict::unschedulable)
            fail(Fault::unschedulable, "unschedulable: {}{}", why.summary,
                 why.hints.empty() ? "" : "; " + why.hints.front());
        if (submission.now) require_start_now(table, runs.front(), first.batch, why);
    }
    for (size_t i = 0; i < drafts.size(); ++i)
        accept(table, caller, drafts[i].batch, submission.context, i == 0 ? key : "", drafts[i].lines, runs[i]);
    note_submission(table, caller.user, submission.session, first.batch.submission_ids());
    return {first.batch.id(), std::move(first.warnings)};
}

api::Submitted answer_to(const JobTable& table, const Acceptance& acceptance) {
    if (acceptance.dry_run) return *acceptance.dry_run;
    const auto batch = table.batch(acceptance.batch);
    const Job first = table.store().jobs(batch->ids, 1).at(0);
    Strings warnings = acceptance.warnings;
    if (first.state == JobState::cancelled && (!first.end.value().is_no_failure || batch->ids.size() == 1))
        warnings.push_back("cancelled: " + first.end.value().detail);
    return reply_for(table, *batch, explain_job(table, first, sched::PoolSeat::left_open), std::move(warnings));
}

void accept(JobTable& table, const Caller& caller, const Batch& batch, const Context& context, const std::string& key,
            const std::vector<std::string_view>& lines, const Job& jobs) {
    table.add_batch(batch, context, key, lines, jobs);
    const std::string held_for = jobs.approval  ? "held for approval: " + jobs.approval->rule
                                 : jobs.on_hold ? "held"
                                                : "";
    table.record_event({caller.user, "submitted", held_for}, batch.ids);
    settle_dependencies(table, jobs);
}

}  // namespace berth::core
