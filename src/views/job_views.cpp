#include "views/job_views.h"

#include "core/jobs/attempt_text.h"
#include "core/jobs/explanation.h"
#include "core/jobs/launches.h"
#include "core/jobs/metering.h"
#include "model/job_notes.h"
#include "views/job_use.h"
#include "views/page_budget.h"

namespace berth::views {
namespace {

constexpr int64_t recent_rows = 15;

std::vector<api::CardShare> shares_of(const Claim& claim) {
    std::vector<api::CardShare> shares;
    for (const CardClaim& card : claim.cards) shares.push_back({card.index, share_as_cards(card.share), card.vram});
    return shares;
}

void add_attempts(api::JobView& view, const core::State& state, const Job& job, const Batch& batch) {
    for (const Attempt& attempt : job.attempts) {
        const auto ended_at = attempt.ended_at();
        view.history.push_back({attempt.worker, shares_of(attempt.claim), attempt.started_at, ended_at,
                                ended_at ? core::describe_outcome(attempt) : "running", notes_of(attempt, batch)});
        for (const AttemptPart& part : attempt.parts()) view.history.back().workers.push_back(part.worker);
    }
    view.notes = notes_of(job, batch);
    if (job.attempts.empty() || (job.state != JobState::running && !job.end)) return;
    const Attempt& attempt = job.attempts.back();
    view.worker = attempt.worker;
    view.gpus = shares_of(attempt.claim);
    view.started_at = attempt.started_at;
    if (!job.end) view.pid = attempt.pid;
    view.port = attempt.port;
    view.slurm_job_id = unless_empty(attempt.allocation);
    view.node = unless_empty(attempt.node);
    view.failed_rank = core::failed_rank_of(attempt);
    view.usage = usage_of(state, job);
    view.suggested_request = suggested_request(job);
    view.commit_at_start = unless_empty(attempt.commit);
    for (const AttemptPart& part : attempt.parts()) {
        view.nodes.push_back({attempt.rank_of(part), part.worker, shares_of(part.claim), unless_empty(part.address),
                              part.port, core::describe_part(part)});
        view.peak_vram_bytes = std::max(view.peak_vram_bytes, part.peak_vram);
        if (!view.overuse) view.overuse = unless_empty(part.overuse);
        view.code_changed = view.code_changed || code_has_changed(part, batch);
        view.worker_offline = view.worker_offline || (!part.outcome && !state.roster.is_connected(part.worker));
    }
    view.stopping = !job.end && attempt.is_stopping();
}

void add_files(api::JobView& view, const core::State& state, const core::Caller& reader, const Job& job,
               const Batch& batch) {
    const Attempt none;
    const Attempt& latest = job.attempts.empty() ? none : job.attempts.back();
    view.checkpoint_dir = core::checkpoint_directory_of(state.jobs, view.id, latest).bytes;
    if (!job.attempts.empty())
        view.log_path = api::log_path(state.identity().log_directory, job.launch_of(latest), api::Stream::out);
    view.output = unless_empty(output_of(batch, view.id));
    const std::string results = job.has_results ? state.store().results(view.id) : "";
    if (may_read_log(reader, batch)) view.results = {results.empty() ? "{}" : results};
    if (!batch.snapshot || reader.user != batch.request.user || reader.read_only) return;
    view.snapshot = batch.snapshot->digest;
    view.checkout = batch.snapshot->top;
    if (!job.attempts.empty()) view.workspace = latest.workspace;
}

api::JobView view_of(const core::State& state, const core::Caller& reader, const Job& job, JobId id, const Batch& batch,
                     const Why& why) {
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
    view.summary = why.summary;
    view.nearest_worker = unless_empty(why.nearest_worker);
    view.name = fill_for_job(batch.name, batch, id);
    view.shell = batch.shell;
    view.cwd = batch.cwd.bytes;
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
    view.sweep = sweep_of(batch, id);
    view.commit_at_submit = unless_empty(batch.commit_at_submit());
    view.begins_at = job.begins_at;
    view.slices_left = std::max(0, request.slices - job.slices_used - 1);
    view.kept = job.is_kept;
    for (RawText& word : state.jobs.command_of(batch, id)) view.command.push_back(std::move(word.bytes));
    add_attempts(view, state, state.jobs.with_latest_use(job), batch);
    add_files(view, state, reader, job, batch);
    if (batch.first_parent) view.parent = batch.parents_of(IdRange::only(id)).first;
    if (job.state == JobState::failed && !job.attempts.empty() && may_read_log(reader, batch))
        view.last_line = unless_empty(job.attempts.back().deciding_part().outcome.value_or(Outcome{}).last_line);
    return view;
}

// Explains many jobs, asking the scheduler once for all that must get the same answer.
class Explainer {
public:
    explicit Explainer(const core::State& state) : state_(state) {}

    Why explain(const Job& run, JobId id, const Batch& batch) {
        Job job = run;
        job.ids.first = id;
        const sched::Scheduler& scheduler = state_.scheduler();
        const bool has_its_own_answer =
            !job.is_in_line() || scheduler.has_reservation(id) || scheduler.demand(state_.now()).seats.contains(id);
        if (has_its_own_answer) return core::explain_job(state_.jobs, job, batch);
        const auto [entry, is_new] = by_shape_.try_emplace(core::shape_of(job, batch));
        if (!is_new) return entry->second;
        Why why = core::explain_job(state_.jobs, job, batch);
        why.workers.clear();
        why.blocked_by.clear();
        entry->second = why;
        return why;
    }

private:
    const core::State& state_;
    std::map<sched::Shape, Why> by_shape_;
};

// The title of a batch of several jobs leaves {KEY} unfilled.
std::string batch_title(const core::State& state, const Batch& batch, JobId job) {
    const std::string name = batch.ids.size() == 1 ? fill_for_job(batch.name, batch, job) : batch.name;
    if (batch.command.empty()) return title_of(name, state.jobs.command_of(batch, job));
    if (batch.ids.size() == 1 && batch.is_rerun) return title_of(name, state.jobs.command_of(batch, job));
    std::vector<RawText> words = batch.command;
    words.insert(words.end(), batch.appended.begin(), batch.appended.end());
    return title_of(name, batch.shell ? shell_command(words) : words);
}

std::optional<Job> representative(const core::State& state, const Batch& batch,
                                  const std::map<std::string, int64_t>& tally) {
    for (const JobState wanted :
         {JobState::queued, JobState::held, JobState::running, JobState::failed, JobState::cancelled}) {
        if (!tally.contains(code_of(wanted))) continue;
        for (const IdRange ids : has_ended(wanted) ? IdRanges{batch.ids} : state.jobs.unfinished().within(batch.ids)) {
            if (auto found = state.store().jobs(ids, 1, {wanted}); !found.empty()) return std::move(found.front());
        }
    }
    auto last = state.jobs.find(batch.ids.last);
    return last || !batch.has_gaps ? last : state.store().jobs(batch.ids, 1).at(0);
}

std::optional<api::NotedJob> noted_job_of(const core::State& state, const Batch& batch, const Job& shown) {
    if (auto notes = notes_of(state.jobs.with_latest_use(shown), batch); !notes.empty())
        return api::NotedJob{shown.id(), std::move(notes)};
    const auto other = batch.noted_job ? state.jobs.find(*batch.noted_job) : std::nullopt;
    auto notes = other ? notes_of(state.jobs.with_latest_use(*other), batch) : std::vector<JobNote>();
    return notes.empty() ? std::nullopt : std::optional(api::NotedJob{other->id(), std::move(notes)});
}

std::optional<api::QueueRow> row_of(const core::State& state, const core::Caller& reader, const Batch& batch,
                                    const Selection& selection, Explainer& explainer, PageBudget& budget) {
    auto tally = state.jobs.tally_of(batch);
    const auto is_present = [&](JobState wanted) { return tally.contains(code_of(wanted)); };
    if (!selection.states.empty() && std::ranges::none_of(selection.states, is_present)) return std::nullopt;
    const auto job = representative(state, batch, tally);
    if (!job) return std::nullopt;
    api::JobView view = view_of(state, reader, *job, job->id(), batch, explainer.explain(*job, job->id(), batch));
    budget.spend(batch, *job, view);
    return api::QueueRow{batch.ids.first,  batch.ids.last,
                         std::move(tally), batch_title(state, batch, job->id()),
                         std::move(view),  noted_job_of(state, batch, *job)};
}

}  // namespace

bool may_read_log(const core::Caller& reader, const Batch& batch) {
    return !reader.read_only && (reader.admin || reader.user == batch.request.user);
}

api::JobView view_job(const core::State& state, const core::Caller& reader, JobId id) {
    const Job job = state.jobs.get(id);
    return view_of(state, reader, job, id, *state.jobs.batch(job.batch), core::explain_job(state.jobs, job));
}

std::vector<api::JobView> view_jobs(const core::State& state, const core::Caller& reader, const Selection& selection,
                                    std::optional<JobId>& next) {
    std::vector<api::JobView> views;
    Explainer explainer(state);
    PageBudget budget;
    bool is_full = false;
    next = each_selected(state, selection, budget, [&](const Batch& batch, const IdRanges& ranges) {
        for (const IdRange ids : ranges) {
            for (const Job& run :
                 state.store().jobs(ids, is_full ? 0 : selection.limit - std::ssize(views), selection.states)) {
                for (JobId id = run.ids.first; id <= run.ids.last && !is_full; ++id) {
                    views.push_back(view_of(state, reader, run, id, batch, explainer.explain(run, id, batch)));
                    budget.spend(batch, run, views.back());
                    is_full = std::ssize(views) == selection.limit || budget.is_spent();
                }
            }
        }
        return is_full;
    });
    if (is_full) next = views.back().id + 1;
    return views;
}

api::QueueView view_queue(const core::State& state, const core::Caller& reader, const Selection& selection) {
    api::QueueView queue{.shared = state.config().policy.shared};
    const Time since = state.now() - selection.since;
    queue.hides_older =
        !selection.all && state.store().has_ended_batches_beyond(since, selection.is_plain() ? recent_rows : INT64_MAX);
    Explainer explainer(state);
    PageBudget budget;
    const auto is_full = [&] { return std::ssize(queue.rows) >= selection.limit || budget.is_spent(); };
    const auto add = [&](const Batch& batch) {
        if (auto row = row_of(state, reader, batch, selection, explainer, budget))
            queue.rows.push_back(std::move(*row));
        return is_full();
    };
    std::optional<JobId> first_left_out;
    const auto add_selected = [&](const Batch& batch, const IdRanges& ranges) {
        if (count_ids(ranges) == batch.ids.size()) return add(batch);
        for (const IdRange ids : ranges) {
            const int64_t room = first_left_out ? 0 : selection.limit - std::ssize(queue.rows);
            for (const Job& run : state.store().jobs(ids, room, selection.states)) {
                for (JobId id = run.ids.first; id <= run.ids.last && !first_left_out; ++id) {
                    queue.rows.push_back(
                        api::row_of(view_of(state, reader, run, id, batch, explainer.explain(run, id, batch))));
                    budget.spend(batch, run, queue.rows.back().job);
                    if (is_full()) first_left_out = id + 1;
                }
            }
        }
        return is_full();
    };
    if (!selection.is_plain()) {
        queue.next = each_selected(state, selection, budget, add_selected);
        if (first_left_out) queue.next = first_left_out;
        return queue;
    }
    const auto ended = state.store().latest_ended_batches(since, recent_rows);
    std::set<JobId> ids(ended.begin(), ended.end());
    auto live = state.jobs.live_batches().lower_bound(selection.from);
    for (int64_t n = 0; live != state.jobs.live_batches().end() && n <= selection.limit; ++live, ++n)
        ids.insert(live->first);
    for (auto id = ids.lower_bound(selection.from); id != ids.end(); ++id) {
        if (!add(*state.jobs.batch(*id)) || std::next(id) == ids.end()) continue;
        queue.next = *std::next(id);
        break;
    }
    return queue;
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
        const auto failed = state.store().jobs(range, 1, {JobState::failed, JobState::cancelled});
        if (failed.empty()) continue;
        auto tally = state.store().tally(range);
        progress.unsuccessful += tally[code_of(JobState::failed)] + tally[code_of(JobState::cancelled)];
        if (progress.exit_code) continue;
        progress.exit_code = exit_status_of(failed[0]);
        progress.message =
            fmt::format("job {} {}: {}", failed[0].id(), code_of(failed[0].state), failed[0].end.value().detail);
    }
    progress.exit_code = progress.exit_code.value_or(0);
    return progress;
}

}  // namespace berth::views
