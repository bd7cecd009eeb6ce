#include "server/core/jobs/verbs/actions.h"

#include <ranges>
#include "os/environment.h"
#include "server/core/jobs/submit/last.h"
#include "server/core/jobs/submit/rerun.h"
#include "server/core/jobs/submit/submission.h"
#include "server/core/jobs/waiting/explanation.h"
#include "server/files/snapshots.h"
#include "server/forecaster.h"
#include "server/links/attendance.h"
#include "server/routes/routes.h"
#include "server/views/curves.h"
#include "server/views/estimates.h"
#include "server/views/job_use.h"
#include "server/views/job_views.h"
#include "server/views/queue.h"
#include "server/views/results.h"
#include "server/views/timeline.h"

namespace berth::server {
namespace {

views::Selection selection_of(const Call& call) {
    views::Selection selection{
        .all = call.flag("all"),
        .user = call.flag("mine") ? call.caller.user : call.request.parameter("user").value_or(""),
        .project = call.request.parameter("project").value_or(""),
        .host = call.request.parameter("host").value_or(""),
        .name = call.request.parameter("name").value_or(""),
        .search = call.request.parameter("search").value_or(""),
        .from = call.number("from", 1, last_possible_id).value_or(1),
        .limit = call.number("limit", 1, 10'000).value_or(1000)};
    if (const auto since = call.request.parameter("since")) selection.since = parse_duration(*since);
    if (const auto ids = call.request.parameter("ids")) selection.ids = parse_ids(*ids);
    for (const auto& state : split(call.request.parameter("state").value_or(""), ",")) {
        selection.states.push_back(parse_code<JobState>(state));
    }
    return selection;
}

// For a view of those jobs, it is the reply that waits for fresh estimates, unless the view can be made now.
std::optional<Reply> await_estimates(const Call& call, const std::optional<IdRanges>& ids,
                                     Forecaster::Patience patience = Forecaster::Patience::of_a_list) {
    const bool is_wanted = !call.request.parameter("estimates") || call.flag("estimates");
    if (!is_wanted || call.request.hung_up.stop_requested() ||
        !call.state.jobs.unfinished().overlaps(ids.value_or(IdRanges{IdRange::all()})))
        return std::nullopt;
    const auto until = call.controls.forecaster().refresh(call.asked_at, patience);
    return until ? std::optional(poll_until({.job = Awaited::a_forecast, .until = until})) : std::nullopt;
}

Reply queue_submission(const Call& call, const std::shared_ptr<core::CheckedSubmission>& checked, core::State& state) {
    const api::Submission& submission = checked->submission;
    const bool takes_snapshot = submission.snapshot && !submission.dry_run;
    if (takes_snapshot) call.controls.snapshots().require(call.caller.user, submission.snapshot->digest);
    Reply reply;
    core::Acceptance accepted = core::submit(state.jobs, call.caller, std::move(*checked));
    if (submission.attends && !accepted.dry_run) call.controls.attendance().expect(*state.jobs.batch(accepted.batch));
    reply.after_pass = [acceptance = std::move(accepted)](const core::State& after) {
        return json(core::answer_to(after.jobs, acceptance));
    };
    if (takes_snapshot) call.controls.snapshots().note_taken(call.caller.user, submission.snapshot->digest);
    return reply;
}

Reply submit(const Call& call, core::State& state) {
    const auto read = [call]() -> Reply::Step {
        return std::bind_front(queue_submission, call,
                               std::make_shared<core::CheckedSubmission>(call.body<api::Submission>()));
    };
    if (std::ssize(call.request.body) < 256 * kibibyte) return read()(state);
    Reply reply;
    reply.prepare_step = read;
    return reply;
}

Reply list_jobs(const Call& call) {
    const views::Selection selection = selection_of(call);
    if (selection.ids && selection.from == 1) call.state.jobs.require_known(*selection.ids);
    if (auto wait = await_estimates(call, selection.ids)) return std::move(*wait);
    std::optional<JobId> next;
    const auto jobs = views::view_jobs(call.state, call.caller, selection, next);
    return json(jobs, next);
}

Reply list_ids(const Call& call) {
    if (call.flag("last"))
        return json(core::last_submission_of(call.state.jobs, call.caller.user,
                                             call.request.parameter("session").value_or("")));
    std::optional<JobId> next;
    const IdRanges ids = views::selected_ids(call.state, selection_of(call), next);
    return json(api::SelectedIds{format_ids(ids)}, next);
}

Reply list_queue(const Call& call) {
    views::Selection selection = selection_of(call);
    selection.newest_first = call.flag("newest");
    if (selection.newest_first && selection.ids) fail(Fault::usage, "give either `ids` or `newest`");
    if (selection.newest_first && !call.request.parameter("from")) selection.from = last_possible_id;
    if (auto wait = await_estimates(call, selection.ids)) return std::move(*wait);
    return json(views::view_queue(call.state, call.caller, selection));
}

Reply list_results(const Call& call) {
    std::optional<JobId> next;
    const views::Selection selection = selection_of(call);
    if (selection.ids && selection.from == 1) call.state.jobs.require_known(*selection.ids);
    std::optional<views::Best> best;
    if (const auto key = call.request.parameter("best")) best = {*key, call.flag("desc")};
    const auto rows = views::view_results(call.state, call.caller, selection, best, next);
    return json(rows, next);
}

Reply list_curves(const Call& call) {
    std::optional<JobId> next;
    const auto key = call.request.parameter("key");
    if (!key) fail(Fault::usage, "give the `key` of a result");
    const auto curves = views::view_curves(call.state, call.caller, selection_of(call), *key, next);
    return json(curves, next);
}

Reply show_timeline(const Call& call) {
    const Duration span = parse_duration(call.request.parameter("since").value_or("1h"));
    const Duration ahead = parse_duration(call.request.parameter("ahead").value_or("0s"));
    if (auto wait = ahead > 0s ? await_estimates(call, std::nullopt) : std::nullopt) return std::move(*wait);
    return json(views::view_timeline(call.state, call.state.now() - span, ahead));
}

Reply show_job(const Call& call) {
    if (auto wait = await_estimates(call, IdRanges{IdRange::only(call.job_id())})) return std::move(*wait);
    return json(views::view_job(call.state, call.caller, call.job_id()));
}

Reply show_samples(const Call& call) {
    return json(views::view_samples(call.state, call.job_id(), call.number("attempt", 1, INT32_MAX),
                                    call.rank_in(call.state.jobs.get(call.job_id()))));
}

Reply list_reports(const Call& call) {
    const Job job = call.state.jobs.get(call.job_id());
    if (!views::may_read_log(call.caller, *call.state.jobs.batch(job.batch)))
        fail(Fault::forbidden, "the results of job {} are as private as its log", job.id());
    // A page has one attempt's, which are bounded.
    const int64_t attempt = call.number("from", 1, INT32_MAX).value_or(1);
    std::vector<api::ReportView> reports;
    if (attempt > std::ssize(job.attempts)) return json(reports);
    for (Report& report :
         call.state.store().reports({job.id(), job.attempts[static_cast<size_t>(attempt) - 1].first_launch()}))
        reports.push_back({static_cast<int>(attempt), report.number, {std::move(report.json)}});
    return json(reports, attempt < std::ssize(job.attempts) ? std::optional(attempt + 1) : std::nullopt);
}

Reply explain(const Call& call) {
    const JobId id = call.job_id();
    if (auto wait = await_estimates(call, IdRanges{IdRange::only(id)}, Forecaster::Patience::of_why))
        return std::move(*wait);
    return json(views::with_estimate(call.state, id, core::explain_job(call.state.jobs, call.state.jobs.get(id))));
}

Reply take_step(const std::shared_ptr<core::Action>& action, core::State& state) {
    if (const auto changed = action->step(state.jobs)) return json(*changed);
    Reply reply;
    reply.next_step = std::bind_front(take_step, action);
    return reply;
}

Reply change_jobs(const Call& call, core::State& state) {
    const auto action = parse_code<api::JobAction>(call.path_values.at(0));
    auto change = call.body<api::JobChange>();
    if (change.code) call.controls.snapshots().require(call.caller.user, change.code->snapshot.digest);
    return take_step(std::make_shared<core::Action>(state.jobs, call.caller, action, std::move(change)), state);
}

// Running jobs can be stopped whatever becomes of the database. Their ends are recorded once it works again.
net::HttpResponse cancel_without_store(const Call& call, const Error& failure) {
    if (call.path_values.at(0) != code_of(api::JobAction::cancel)) throw Error(failure);
    const auto change = call.body<api::JobChange>();
    if (change.dry_run || change.seen_event || (!change.states.empty() && !contains(change.states, JobState::running)))
        throw Error(failure);
    const std::string& wanted = change.ids;
    const auto launches = core::launches_to_cancel(call.state.jobs, call.caller, wanted);
    if (launches.empty()) throw Error(failure);
    call.controls.cancel_unrecorded(launches);
    std::vector<JobId> jobs;
    for (const LaunchId launch : launches) jobs.push_back(launch.job);
    const IdRanges stopped = ranges_of(jobs);
    if (wanted != "mine" && parse_ids(wanted) == stopped)
        return json(api::Changed{
            count_ids(stopped), format_ids(stopped), {fmt::format("it is not recorded yet: {}", failure.what())}});
    fail(Fault::storage, "{} had been running and will stop, but none that waits was cancelled: {}", name_jobs(stopped),
         failure.what());
}

Reply rerun(const Call& call, core::State& state) {
    auto request = call.body<api::RerunRequest>();
    if (request.code && !request.dry_run)
        call.controls.snapshots().require(call.caller.user, request.code->snapshot.digest);
    return json(core::rerun(state.jobs, call.caller, std::move(request)));
}

Reply show_environment(const Call& call) {
    if (call.caller.read_only) fail(Fault::forbidden, "a read-only token sees no environment");
    const Job job = call.own_job("sees its environment");
    const auto batch = call.state.jobs.batch(job.batch);
    Context context = call.state.jobs.context_of(*batch, job.id());
    std::ranges::move(context.overrides, std::back_inserter(context.environment));
    return json(os::entries_of(os::environment_from(context.environment)));
}

Reply show_progress(const Call& call) {
    const IdRanges ids = parse_ids(call.request.parameter("ids").value_or(""));
    call.state.jobs.require_known(ids);
    if (call.flag("started")) {
        const auto awaited = call.may_wait ? views::job_yet_to_start(call.state, ids) : std::nullopt;
        return awaited ? poll_until({.job = *awaited}) : json(views::view_starts(call.state, ids));
    }
    // All of them have to end, and the last is the likeliest to do so last.
    for (const IdRange range : std::views::reverse(ids)) {
        const auto unfinished = call.state.jobs.unfinished().last_within(range);
        if (unfinished && call.may_wait) return poll_until({.job = *unfinished});
    }
    return json(views::view_progress(call.state, ids));
}

}  // namespace

std::vector<Route> job_routes() {
    return {
        {"POST", "/v1/jobs", submit},
        {"POST", "/v1/submissions", submit},
        {"GET", "/v1/jobs", list_jobs, "estimates all ids state user mine project host name since search from limit"},
        {"GET", "/v1/queue", list_queue,
         "estimates all ids state user mine project host name since search from limit newest"},
        {"GET", "/v1/ids", list_ids, "all ids state user mine project host name since search last session from limit"},
        {"GET", "/v1/results", list_results,
         "all ids state user mine project host name since search from limit best desc"},
        {"GET", "/v1/curves", list_curves, "key ids from"},
        {"GET", "/v1/timeline", show_timeline, "since ahead"},
        {"GET", "/v1/jobs/{id}", show_job, "estimates"},
        {"GET", "/v1/jobs/{id}/why", explain, "estimates"},
        {"GET", "/v1/jobs/{id}/environment", show_environment},
        {"GET", "/v1/jobs/{id}/samples", show_samples, "attempt node"},
        {"GET", "/v1/jobs/{id}/reports", list_reports, "from"},
        {"POST", "/v1/reruns", rerun},
        {"POST", "/v1/actions/{action}", change_jobs, "", cancel_without_store},
        {"GET", "/v1/progress", show_progress, "ids started"}};
}

}  // namespace berth::server
