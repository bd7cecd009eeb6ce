#include "server/views/job_views.h"

#include "model/job_notes.h"
#include "server/core/jobs/files/checkpoints.h"
#include "server/core/jobs/files/copies.h"
#include "server/core/jobs/running/attempt_text.h"
#include "server/core/jobs/running/launches.h"
#include "server/core/jobs/running/metering.h"
#include "server/core/jobs/running/results.h"
#include "server/core/jobs/waiting/explanation.h"
#include "server/views/estimates.h"
#include "server/views/job_use.h"
#include "server/views/page_budget.h"
#include "server/views/results.h"

namespace berth::views {
namespace {

void add_attempts(api::JobView& view, const core::State& state, const Job& job, const Batch& batch) {
    for (const Attempt& attempt : job.attempts) {
        const auto ended_at = attempt.ended_at();
        view.history.push_back({attempt.part(0).worker, shares_of(attempt.part(0).claim), attempt.started_at(),
                                ended_at, ended_at ? core::describe_outcome(attempt) : "running",
                                notes_of(attempt, batch)});
        for (const AttemptPart& part : attempt.parts) view.history.back().workers.push_back(part.worker);
        view.history.back().failed_rank = core::failed_rank_of(attempt);
        view.history.back().edition = attempt.part(0).edition;
    }
    if (job.attempts.empty() || (job.state != JobState::running && !job.end)) return;
    const Attempt& attempt = job.attempts.back();
    view.worker = attempt.part(0).worker;
    view.gpus = shares_of(attempt.part(0).claim);
    view.started_at = attempt.started_at();
    if (!job.end) view.pid = attempt.part(0).pid;
    view.port = attempt.part(0).port;
    view.slurm_job_id = unless_empty(attempt.part(0).allocation);
    view.node = unless_empty(attempt.part(0).node);
    view.failed_rank = core::failed_rank_of(attempt);
    view.usage = usage_of(state, job);
    view.suggested_request = suggested_request(job);
    view.commit_at_start = unless_empty(attempt.part(0).commit);
    for (const AttemptPart& part : attempt.parts) {
        view.nodes.push_back({attempt.rank_of(part), part.worker, shares_of(part.claim), unless_empty(part.address),
                              part.port, core::describe_part(part), part.outcome ? std::nullopt : part.pid});
        view.peak_vram_bytes = std::max(view.peak_vram_bytes, part.peak_vram);
        if (!view.overuse) view.overuse = unless_empty(part.overuse);
        view.code_changed = view.code_changed || code_has_changed(part, batch);
        view.worker_offline = view.worker_offline || (!part.outcome && !state.roster.is_connected(part.worker));
    }
    view.stopping = !job.end && attempt.is_stopping();
}

std::optional<std::string> clients_of(const core::JobTable& table, JobId service) {
    const auto entry = table.services().find(service);
    if (entry == table.services().end()) return std::nullopt;
    IdRanges ids;
    for (const JobId batch : entry->second.clients)
        std::ranges::copy(table.unfinished().within(table.batch(batch)->ids), std::back_inserter(ids));
    return unless_empty(format_ids(normalised(std::move(ids))));
}

Sight sight_of(const core::Caller& reader, const Batch& batch) {
    if (reader.read_only) return Sight::of_anyone;
    if (reader.admin || reader.user == batch.request.user) return Sight::of_the_owner;
    const auto names_reader = [&](const std::string& name) {
        return name.starts_with('@') ? contains(reader.groups, name.substr(1)) : name == reader.user;
    };
    return std::ranges::any_of(batch.share, names_reader) ? Sight::of_the_log : Sight::of_anyone;
}

void add_files(api::JobView& view, const core::State& state, const core::Caller& reader, const Job& job,
               const Batch& batch) {
    const AttemptPart none;
    const AttemptPart& latest = job.attempts.empty() ? none : job.attempts.back().part(0);
    for (const core::Generation& generation : core::generations_of(state.jobs, job)) {
        for (const CheckpointCopy& copy : generation.directories) {
            view.checkpoints.push_back({core::attempt_of(job, generation), generation.number, copy.id, copy.ranks,
                                        copy.rank_count, copy.stash.empty() ? unless_empty(copy.worker) : std::nullopt,
                                        copy.path, copy.is_missed,
                                        copy.stash.empty() ? std::optional(copy.disk) : std::nullopt,
                                        core::reach_of(state.jobs, copy) == core::Reach::gone});
        }
    }
    if (may_read_log(reader, batch)) view.earlier_results = core::earlier_result_keys(state.jobs, job);
    view.checkpoint_dir = core::checkpoint_directory_of(state.jobs, view.id, latest).bytes;
    if (!job.attempts.empty())
        view.log_path = api::log_path(state.identity().log_directory, job.launch_of(latest), api::Stream::out);
    view.output = unless_empty(output_of(batch, view.id));
    if (may_read_log(reader, batch)) view.results = latest_results_of(state, job);
    if (!batch.snapshot || reader.user != batch.request.user || reader.read_only) return;
    view.snapshot = batch.edition(job.edition).snapshot.digest;
    view.checkout = batch.snapshot->top;
    if (!job.attempts.empty()) view.workspace = latest.workspace;
}

}  // namespace

bool may_read_log(const core::Caller& reader, const Batch& batch) {
    return sight_of(reader, batch) != Sight::of_anyone;
}

Why Explainer::explain(const Job& run, JobId id, const Batch& batch) {
    Job job = run;
    job.ids.first = id;
    const sched::Scheduler& scheduler = state_.scheduler();
    // The clients of a service all wait for it alike, and their shape names it.
    Job served = job;
    served.awaits_service = false;
    const bool has_its_own_answer = !served.is_in_line() || scheduler.has_reservation(id) ||
                                    scheduler.keeps_quota(batch.request.user, id) ||
                                    scheduler.demand(state_.now()).seats.contains(id);
    if (has_its_own_answer) return core::explain_job(state_.jobs, job, batch);
    const auto [entry, is_new] = by_shape_.try_emplace(core::shape_of(job, batch));
    if (!is_new) return entry->second;
    Why why = core::explain_job(state_.jobs, job, batch);
    why.workers.clear();
    why.blocked_by.clear();
    entry->second = why;
    return why;
}

api::JobView view_of_run(const core::State& state, const core::Caller& reader, const Job& job, JobId id,
                         const Batch& batch, const Why& why) {
    const Request& request = request_of(job, batch);
    api::JobView view;
    view.id = id;
    view.state = job.state;
    view.reason = why.reason;
    view.end_reason = job.end ? std::optional(job.end->reason) : std::nullopt;
    view.exit_code = exit_code_of(job);
    view.user = request.user;
    view.attempts = static_cast<int>(job.attempts.size());
    view.submitted_at = batch.submitted_at;
    view.ended_at = job.end ? std::optional(job.end->at) : std::nullopt;
    view.verdict = why.verdict;
    const sched::Estimate estimate = estimate_for(state, id, why);
    view.estimated_start = estimate.start;
    view.estimated_end = estimate.end;
    if (job.on_hold && !job.end && !job.is_held_for_failures)
        view.held_by = job.hold_note ? job.hold_note->by : request.user;
    view.locked = job.is_locked() && !job.end;
    view.share = batch.share;
    view.summary = why.summary;
    view.nearest_worker = unless_empty(why.nearest_worker);
    view.name = fill_for_job(batch.name, batch, id);
    view.shell = batch.shell;
    view.cwd = batch.cwd.bytes;
    view.image = unless_empty(batch.image);
    view.image_digest = unless_empty(batch.image_digest);
    for (const Mount& mount : batch.mounts) view.mounts.push_back(describe_mount(mount));
    view.setup = unless_empty(batch.setup.bytes);
    view.needs = why.needs;
    view.request = {share_as_cards(request.gpus), request.vram, static_cast<double>(request.millicpus) / 1000,
                    request.mem};
    view.num_nodes = request.node_count();
    view.project = request.project;
    view.priority = request.priority;
    view.preemptible = request.preemptible;
    view.time_limit = request.time;
    view.idle_timeout =
        request.wants_cards() ? core::idle_timeout_under(state.config().policy, request.idle_timeout) : std::nullopt;
    view.max_log_bytes = request.max_log > 0 ? std::optional(request.max_log) : std::nullopt;
    view.retries_left = batch.retries - job.retries_used;
    view.via = batch.via;
    view.batch = batch.id();
    view.index = batch.index_of(id);
    view.sweep = sweep_of(batch, id);
    view.commit_at_submit =
        unless_empty(job.edition > 0 ? batch.edition(job.edition).commit : batch.commit_at_submit());
    view.begins_at = job.not_before;
    view.slices_left = std::max(0, request.slices - job.slices_used - 1);
    view.kept = job.exempt_from_retention;
    for (RawText& word : state.jobs.command_of(batch, id)) view.command.push_back(std::move(word.bytes));
    const Job latest = state.jobs.with_latest_use(job);
    add_attempts(view, state, latest, batch);
    view.notes = notes_of(latest, batch, sight_of(reader, batch));
    add_files(view, state, reader, job, batch);
    if (batch.prune) view.prune = batch.prune->key + (batch.prune->maximises ? ":max" : "");
    view.resumed_from = batch.origin_of(id);
    if (batch.service) view.ready = state.jobs.endpoint_of(id) != nullptr;
    view.service = batch.needs;
    if (batch.service) view.clients = clients_of(state.jobs, id);
    if (batch.first_parent) view.parent = batch.parents_of(IdRange::only(id)).first;
    if (job.state == JobState::failed && !job.attempts.empty() && may_read_log(reader, batch))
        view.last_line = unless_empty(job.attempts.back().deciding_part().outcome.value_or(Outcome{}).last_line);
    return view;
}

api::JobView view_job(const core::State& state, const core::Caller& reader, JobId id) {
    const Job job = state.jobs.get(id);
    return view_of_run(state, reader, job, id, *state.jobs.batch(job.batch), core::explain_job(state.jobs, job));
}

std::vector<api::JobView> view_jobs(const core::State& state, const core::Caller& reader, const Selection& selection,
                                    std::optional<JobId>& next) {
    std::vector<api::JobView> views;
    Explainer explainer(state);
    PageBudget budget;
    next = each_selected_job(state, selection, budget, [&](const Batch& batch, const Job& run, JobId id) {
        views.push_back(view_of_run(state, reader, run, id, batch, explainer.explain(run, id, batch)));
        budget.spend(batch, run, views.back());
    });
    return views;
}

std::optional<JobId> job_yet_to_start(const core::State& state, const IdRanges& ids) {
    for (const IdRange range : std::views::reverse(ids)) {
        // The last is the likeliest to start last.
        const IdRanges unfinished = state.jobs.unfinished().within(range);
        for (const IdRange open : std::views::reverse(unfinished)) {
            for (IdRange rest = open; rest.size() > 0;) {
                const auto waiting = state.store().jobs(rest, 1, {JobState::held, JobState::queued});
                if (waiting.empty()) break;
                // One that waits again after a preemption, a slice or a failure has started before.
                if (!waiting[0].time_run && waiting[0].retries_used == 0) return waiting[0].ids.last;
                rest.first = waiting[0].ids.last + 1;
            }
            std::optional<JobId> found;
            state.jobs.each_run(open, {JobState::running}, [&](const Job& job) {
                if (std::ranges::any_of(job.attempts.back().parts, &AttemptPart::has_yet_to_start)) found = job.id();
            });
            if (found) return found;
        }
    }
    return std::nullopt;
}

api::Progress view_starts(const core::State& state, const IdRanges& ids) {
    if (job_yet_to_start(state, ids)) return view_progress(state, ids);
    api::Progress progress{.total = count_ids(ids), .exit_code = 0};
    for (const IdRange range : ids) {
        progress.unfinished += count_ids(state.jobs.unfinished().within(range));
        state.jobs.each_run(range, {JobState::failed, JobState::cancelled}, [&](const Job& jobs) {
            const JobEnd& end = jobs.end.value();
            if (end.is_no_failure || (!jobs.attempts.empty() && end.reason != EndReason::launch_error)) return;
            progress.unsuccessful += jobs.ids.size();
            if (progress.exit_code != 0) return;
            progress.exit_code = failure_of(jobs).exit_status;
            progress.message = fmt::format("job {} never started: {}", jobs.id(), end.detail);
        });
    }
    return progress;
}

api::Progress view_progress(const core::State& state, const IdRanges& ids) {
    api::Progress progress{.total = count_ids(ids)};
    std::optional<Job> first_waiting;
    for (const IdRange range : ids) {
        const IdRanges open = state.jobs.unfinished().within(range);
        progress.unfinished += count_ids(open);
        if (!open.empty() && !first_waiting) first_waiting = state.jobs.get(open.front().first);
    }
    if (first_waiting) {
        const Why why = core::explain_job(state.jobs, *first_waiting, sched::PoolSeat::left_open);
        if (why.verdict == Verdict::unschedulable || why.verdict == Verdict::held) {
            progress.message = fmt::format("job {} is {}: {}", first_waiting->id(), code_of(why.verdict), why.summary);
        }
        return progress;
    }
    for (const IdRange range : ids) {
        const auto failure = state.store().first_failure(range);
        if (!failure) continue;
        progress.unsuccessful += state.store().count_failures(range);
        if (progress.exit_code) continue;
        progress.exit_code = failure->exit_status;
        progress.message = fmt::format("job {} {}: {}", failure->ids.first, code_of(failure->state), failure->detail);
    }
    progress.exit_code = progress.exit_code.value_or(0);
    return progress;
}

}  // namespace berth::views
