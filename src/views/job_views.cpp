#include "views/job_views.h"

#include "core/jobs/explanation.h"
#include "core/jobs/metering.h"
#include "core/jobs/outcomes.h"
#include "model/job_notes.h"
#include "views/job_use.h"
#include "views/page_budget.h"

namespace berth::views {
namespace {

constexpr Duration recent = 24h;
constexpr int64_t recent_rows = 15;

// However few match, one page looks at no more batches than this, so that a search does not hold up the server.
constexpr int64_t batches_per_page = 5000;

std::vector<api::CardShare> shares_of(const Claim& claim) {
    std::vector<api::CardShare> shares;
    for (const CardClaim& card : claim.cards) shares.push_back({card.index, share_as_cards(card.share), card.vram});
    return shares;
}

void add_attempts(api::JobView& view, const core::State& state, const Job& job, const Batch& batch) {
    for (const Attempt& attempt : job.attempts) {
        view.history.push_back({attempt.worker, shares_of(attempt.claim), attempt.started_at,
                                attempt.outcome ? attempt.outcome->at : std::nullopt,
                                attempt.outcome ? core::describe_outcome(attempt) : "running",
                                notes_of(attempt, batch)});
    }
    view.notes = notes_of(job, batch);
    if (job.attempts.empty() || (job.state != JobState::running && !job.end)) return;
    const Attempt& attempt = job.attempts.back();
    view.worker = attempt.worker;
    view.gpus = shares_of(attempt.claim);
    view.started_at = attempt.started_at;
    if (!job.end) view.pid = attempt.pid;
    view.peak_vram_bytes = attempt.peak_vram;
    view.overuse = unless_empty(attempt.overuse);
    view.usage = usage_of(state, job);
    view.suggested_request = suggested_request(job);
    view.commit_at_start = unless_empty(attempt.commit);
    view.code_changed = code_has_changed(attempt, batch);
}

api::JobView view_of(const core::State& state, const core::Caller& reader, const Job& job, JobId id, const Batch& batch,
                     const Why& why) {
    const Request& request = request_of(job, batch);
    api::JobView view{.id = id,
                      .state = job.state,
                      .reason = why.reason,
                      .end_reason = job.end ? std::optional(job.end->reason) : std::nullopt,
                      .exit_code = exit_code_of(job),
                      .user = request.user,
                      .attempts = static_cast<int>(job.attempts.size()),
                      .submitted_at = batch.submitted_at,
                      .ended_at = job.end ? std::optional(job.end->at) : std::nullopt,
                      .verdict = why.verdict,
                      .summary = why.summary,
                      .nearest_worker = unless_empty(why.nearest_worker),
                      .name = fill_for_job(batch.name, batch, id),
                      .shell = batch.shell,
                      .cwd = batch.cwd.bytes,
                      .needs = why.needs,
                      .request = {share_as_cards(request.gpus), request.vram,
                                  static_cast<double>(request.millicpus) / 1000, request.mem},
                      .project = request.project,
                      .priority = request.priority,
                      .preemptible = request.preemptible,
                      .time_limit = request.time,
                      .idle_timeout = request.wants_cards()
                                          ? core::idle_timeout_under(state.config().policy, request.idle_timeout)
                                          : std::nullopt,
                      .max_log_bytes = request.max_log > 0 ? std::optional(request.max_log) : std::nullopt,
                      .retries_left = batch.retries - job.retries_used,
                      .via = batch.via,
                      .batch = batch.id(),
                      .sweep = sweep_of(batch, id),
                      .commit_at_submit = unless_empty(batch.commit_at_submit())};
    for (RawText& word : state.jobs.command_of(batch, id)) view.command.push_back(std::move(word.bytes));
    add_attempts(view, state, state.jobs.with_latest_use(job), batch);
    if (batch.snapshot && reader.user == request.user && !reader.read_only) {
        view.snapshot = batch.snapshot->digest;
        view.checkout = batch.snapshot->top;
        if (!job.attempts.empty()) view.workspace = job.attempts.back().workspace;
    }
    if (job.state == JobState::running) {
        view.stopping = job.attempts.back().stopping.has_value();
        view.worker_offline = !state.roster.is_connected(job.attempts.back().worker);
    }
    if (job.state == JobState::failed && !job.attempts.empty() && may_read_log(reader, batch))
        view.last_line = unless_empty(job.attempts.back().outcome.value_or(Outcome{}).last_line);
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
        const bool has_its_own_answer = job.state != JobState::queued || job.awaits_dependencies ||
                                        scheduler.has_reservation(id) ||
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

private:
    const core::State& state_;
    std::map<sched::Shape, Why> by_shape_;
};

// The title of a batch of several jobs leaves {KEY} unfilled.
std::string batch_title(const core::State& state, const Batch& batch, JobId job) {
    const std::string name = batch.ids.size() == 1 ? fill_for_job(batch.name, batch, job) : batch.name;
    if (batch.command.empty()) return title_of(name, state.jobs.command_of(batch, job));
    return title_of(name, batch.shell ? shell_command(batch.command) : batch.command);
}

bool is_selected(const core::State& state, const Batch& batch, const Selection& selection) {
    if (!selection.user.empty() && selection.user != batch.request.user) return false;
    if (selection.search.empty()) return true;
    std::string text = batch.name + ' ' + batch.request.project + ' ' + batch_title(state, batch, batch.id());
    for (const RawText& word : batch.command) text += ' ' + word.bytes;
    for (const SweepAxis& axis : batch.sweep) {
        for (const RawText& value : axis.values) text += ' ' + value.bytes;
    }
    text = lower(text);
    return std::ranges::all_of(split(lower(selection.search), " "),
                               [&](const std::string& word) { return text.find(word) != std::string::npos; });
}

// The selected ids of a batch, from `selection.from` on.
IdRanges selected_ids(const Batch& batch, const Selection& selection) {
    IdRanges parts;
    for (const IdRange wanted : selection.ids.value_or(IdRanges{IdRange::all()})) {
        const IdRange part = wanted.within(batch.ids).within({selection.from, last_possible_id});
        if (part.size() > 0) parts.push_back(part);
    }
    return parts;
}

// Visits batches until `visit` says that the page is full. Returns the batch to go on from.
std::optional<JobId> each_batch(const core::State& state, const Selection& selection, PageBudget& budget,
                                const std::function<bool(const Batch&)>& visit) {
    const auto since = selection.all || selection.ids ? std::nullopt : std::optional(state.now() - recent);
    const JobId first = std::max(selection.from, selection.ids ? selection.ids->front().first : 1);
    const auto ids = state.store().batches_from(first, since, batches_per_page + 1);
    bool is_full = false;
    for (size_t i = 0; i < ids.size(); ++i) {
        if (selection.ids && ids[i] > selection.ids->back().last) break;
        if (is_full || i == batches_per_page) return ids[i];
        const auto batch = state.jobs.batch(ids[i]);
        is_full = is_selected(state, *batch, selection) && visit(*batch);
        budget.spend(*batch);
        is_full = is_full || budget.is_spent();
    }
    return std::nullopt;
}

std::map<std::string, int64_t> tally_of(const core::State& state, const Batch& batch) {
    const auto live = state.jobs.live_batches().find(batch.id());
    return live == state.jobs.live_batches().end() ? batch.tally : core::by_name(live->second);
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
    return state.jobs.find(batch.ids.last);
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
    auto tally = tally_of(state, batch);
    const auto is_present = [&](JobState wanted) { return tally.contains(code_of(wanted)); };
    if (!selection.states.empty() && std::ranges::none_of(selection.states, is_present)) return std::nullopt;
    const auto job = representative(state, batch, tally);
    if (!job) return std::nullopt;
    api::JobView view = view_of(state, reader, *job, job->id(), batch, explainer.explain(*job, job->id(), batch));
    budget.spend(batch, *job, view.command);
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
    next = each_batch(state, selection, budget, [&](const Batch& batch) {
        for (const IdRange ids : selected_ids(batch, selection)) {
            for (const Job& run :
                 state.store().jobs(ids, is_full ? 0 : selection.limit - std::ssize(views), selection.states)) {
                for (JobId id = run.ids.first; id <= run.ids.last && !is_full; ++id) {
                    views.push_back(view_of(state, reader, run, id, batch, explainer.explain(run, id, batch)));
                    budget.spend(batch, run, views.back().command);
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
    Explainer explainer(state);
    PageBudget budget;
    const auto add = [&](const Batch& batch) {
        if (auto row = row_of(state, reader, batch, selection, explainer, budget))
            queue.rows.push_back(std::move(*row));
        return std::ssize(queue.rows) >= selection.limit || budget.is_spent();
    };
    if (!selection.is_plain()) {
        queue.next = each_batch(state, selection, budget, add);
        return queue;
    }
    const auto ended = state.store().latest_ended_batches(state.now() - recent, recent_rows);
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
        progress.unsuccessful += range.size() - state.store().tally(range)[code_of(JobState::succeeded)];
        if (progress.exit_code) continue;
        progress.exit_code = exit_status_of(failed[0]);
        progress.message =
            fmt::format("job {} {}: {}", failed[0].id(), code_of(failed[0].state), failed[0].end.value().detail);
    }
    progress.exit_code = progress.exit_code.value_or(0);
    return progress;
}

}  // namespace berth::views
