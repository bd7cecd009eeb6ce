#include "core/jobs.h"

#include "base/json.h"

namespace berth::core {
namespace {

constexpr int64_t runs_per_read = 1000;
constexpr size_t most_cached_batches = 256;

// A --vram auto probe whose peak has not grown for this long has shown what it needs.
constexpr Duration peak_settling_time = 2min;

bool is_ready(const Job& job) {
    return job.state == JobState::queued && !job.awaits_dependencies;
}

void cache_batch(State& state, Batch batch) {
    if (state.batch_cache.size() >= most_cached_batches) state.batch_cache.clear();
    const JobId id = batch.id();
    state.batch_cache[id] = std::make_shared<const Batch>(std::move(batch));
}

void enqueue(State& state, const Job& job, const Batch& batch) {
    state.scheduler.enqueue(shape_of(job, batch), {job.ids, job.queued_at, job.launches + 1});
}

// Enters an unfinished job in the scheduler and the indexes.
void index(State& state, const Job& job, const Batch& batch) {
    state.unfinished.add(job.ids);
    if (is_ready(job)) enqueue(state, job, batch);
    if (job.approval) state.approval_deadlines.emplace(job.approval->expires_at, job.ids);
    if (job.awaits_dependencies) {
        for (const auto* awaited : {&batch.after, &batch.after_any}) {
            for (const IdRange ids : *awaited) state.dependants.add(ids, batch.id());
        }
    }
    const Sizing sizing = request_of(job, batch).sizing;
    if (sizing != Sizing::given) state.auto_batches.insert(batch.id());
    if (job.state != JobState::running) return;
    if (sizing == Sizing::probe || sizing == Sizing::unmeasured)
        state.probe_deadlines[job.id()] = state.now + peak_settling_time;
    const Attempt& attempt = job.attempts.back();
    state.scheduler.occupy(attempt.worker,
                           sched::make_tenant(job.current_launch(), shape_of(job, batch).throttled_batch,
                                              request_of(job, batch), attempt.claim, attempt.started_at));
    if (attempt.stopping) state.scheduler.mark_stopping(attempt.worker, job.current_launch());
}

void vacate(State& state, const Job& job, const Batch& batch) {
    const std::string& worker = job.attempts.back().worker;
    state.scheduler.vacate(worker, job.current_launch(), state.now);
    state.workers.at(worker).idle_since = state.now;
    state.probe_deadlines.erase(job.id());
    if (state.config.policy.shared) {
        const std::string& user = batch.request.user;
        state.store.put_record("use", user, to_compact_json(state.scheduler.accounts().past_use(user)));
    }
}

void count_change(State& state, const Batch& batch, const Job& before, const Job& after) {
    const auto [entry, reopened] = state.live_batches.try_emplace(batch.id());
    Tally& tally = entry->second;
    if (reopened) {
        for (const auto& [name, count] : batch.tally) tally[static_cast<size_t>(parse_code<JobState>(name))] = count;
        state.store.update_batch(batch, std::nullopt);
    }
    tally[static_cast<size_t>(before.state)] -= before.ids.size();
    tally[static_cast<size_t>(after.state)] += before.ids.size();
    if (state.unfinished.overlaps(batch.ids)) return;
    Batch finished = batch;
    finished.tally = by_name(tally);
    state.store.update_batch(finished, state.now);
    state.live_batches.erase(entry);
    cache_batch(state, std::move(finished));
}

// The batch names one such job, and keeps it for as long as that one has notes.
void remember_noted_job(State& state, const Job& job) {
    const auto known = batch_of(state, job.batch);
    if (known->ids.size() == 1 || notes_of(job, *known).empty()) return;
    if (known->noted_job && !notes_of(get_job(state, *known->noted_job), *known).empty()) return;
    Batch batch = *known;
    batch.noted_job = job.id();
    state.store.update_batch(batch, std::nullopt);
    cache_batch(state, std::move(batch));
}

[[noreturn]] void fail_unknown(const State& state, IdRange ids) {
    const std::string jobs = name_jobs({ids});
    if (ids.last <= state.last_id) {
        fail(Fault::no_such_job, "no record of {}: ended jobs are kept for {} (keep_for)", jobs,
             format_duration(state.config.server.keep_for));
    }
    fail(Fault::no_such_job, "there is no job {}; {}", std::max(ids.first, state.last_id + 1),
         state.last_id == 0 ? "none has been submitted" : fmt::format("the newest is {}", state.last_id));
}

}  // namespace

std::optional<Job> find_job(State& state, JobId id) {
    auto runs = state.store.jobs(IdRange::only(id), 1);
    return runs.empty() ? std::nullopt : std::optional(std::move(runs.front()));
}

std::optional<Job> job_running(State& state, LaunchId launch, const std::string& worker) {
    auto job = find_job(state, launch.job);
    if (!job || job->state != JobState::running || job->current_launch() != launch) return std::nullopt;
    return job->attempts.back().worker == worker ? std::move(job) : std::nullopt;
}

Job get_job(State& state, JobId id) {
    auto job = find_job(state, id);
    if (!job) fail_unknown(state, IdRange::only(id));
    return std::move(*job);
}

void require_known_ids(State& state, const IdRanges& ranges) {
    for (const IdRange ids : ranges) {
        if (ids.last > state.last_id) fail_unknown(state, ids);
        if (!state.unfinished.overlaps(ids) && state.store.jobs(ids, 1).empty()) fail_unknown(state, ids);
    }
}

std::shared_ptr<const Batch> batch_of(State& state, JobId batch) {
    if (!state.batch_cache.contains(batch)) {
        auto stored = state.store.batch(batch);
        if (!stored) throw store::StoreError(fmt::format("the database has lost batch {}; restore a backup", batch));
        cache_batch(state, std::move(*stored));
    }
    return state.batch_cache.at(batch);
}

void each_run(State& state, IdRange ids, const std::vector<JobState>& states,
              const std::function<void(const Job&)>& visit) {
    while (ids.size() > 0) {
        const auto runs = state.store.jobs(ids, runs_per_read, states);
        for (const Job& run : runs) visit(run);
        if (std::ssize(runs) < runs_per_read) return;
        ids.first = runs.back().ids.last + 1;
    }
}

void each_unfinished_run(State& state, IdRange ids, const std::function<void(const Job&)>& visit) {
    for (const IdRange part : state.unfinished.within(ids)) each_run(state, part, {}, visit);
}

sched::Shape shape_of(const Job& job, const Batch& batch) {
    return sched::Shape::in_batch(request_of(job, batch), batch.id(), batch.max_running, batch.refusals);
}

void add_batch(State& state, const Batch& batch, const Context& context, const std::string& key, const Job& jobs) {
    state.store.add_batch(batch, context, key);
    state.store.put_job(jobs);
    state.last_id = batch.ids.last;
    state.live_batches[batch.id()][static_cast<size_t>(jobs.state)] = jobs.ids.size();
    state.scheduler.note_submission(request_of(jobs, batch), jobs.ids.size());
    state.context_cache = {batch.id(), context};
    state.needs_pass = true;
    cache_batch(state, batch);
    index(state, jobs, batch);
}

void update(State& state, const Job& before, const Job& after, const Note& note) {
    ensure(before.ids == after.ids && is_legal_change(before.state, after.state), "a job's change of state is legal");
    ensure(has_ended(after.state) == after.end.has_value(), "exactly the ended jobs have an end");
    if (before.state == JobState::running) remember_noted_job(state, after);
    const auto batch = batch_of(state, before.batch);
    if (is_ready(before)) state.scheduler.dequeue(shape_of(before, *batch), before.ids);
    if (before.state == JobState::running && after.state != JobState::running) vacate(state, before, *batch);
    state.store.put_job(after);
    if (has_ended(after.state)) {
        state.unfinished.remove(after.ids);
        state.just_ended.emplace_back(after.ids, after.state);
        state.outbox.ended_jobs.push_back(after.ids);
    } else {
        index(state, after, *batch);
    }
    if (before.state != after.state) count_change(state, *batch, before, after);
    if (!note.kind.empty()) {
        record_event(state, note, after.ids);
    } else if (before.state != after.state) {
        const std::string& detail = note.detail.empty() && after.end ? after.end->detail : note.detail;
        record_event(state, {note.actor, code_of(after.state), detail}, after.ids);
    }
    state.outbox.changed_jobs.add(after.ids);
    state.needs_pass = true;
}

void set_refusals(State& state, JobId batch_id, std::vector<Refusal> refusals) {
    const auto old = batch_of(state, batch_id);
    if (old->refusals == refusals) return;
    Batch batch = *old;
    batch.refusals = std::move(refusals);
    each_unfinished_run(state, batch.ids, [&](const Job& job) {
        if (!is_ready(job)) return;
        state.scheduler.dequeue(shape_of(job, *old), job.ids);
        enqueue(state, job, batch);
    });
    if (state.live_batches.contains(batch_id)) state.store.update_batch(batch, std::nullopt);
    if (!batch.refusals.empty()) state.refused_batches.insert(batch_id);
    state.outbox.changed_jobs.add(batch.ids);
    state.needs_pass = true;
    cache_batch(state, std::move(batch));
}

void record_event(State& state, const Note& note, std::optional<IdRange> ids) {
    Event event{.at = state.now, .actor = note.actor, .kind = note.kind, .detail = note.detail};
    if (ids) {
        event.first_id = ids->first;
        event.last_id = ids->last;
    }
    state.store.add_event(event);
    state.outbox.has_events = true;
}

void load_jobs(State& state) {
    state.last_id = state.store.last_id();
    for (const auto& [user, use] : state.store.records("use")) {
        state.scheduler.restore_use(user, from_json<sched::PastUse>(use));
    }
    // Adaptive packing learns its mix again from the latest submissions.
    const int64_t relearned = state.config.policy.gpu_packing == Packing::adaptive ? 1000 : 0;
    for (const JobId id : state.store.latest_ended_batches({}, relearned)) {
        state.scheduler.note_submission(batch_of(state, id)->request, batch_of(state, id)->ids.size());
    }
    for (const JobId id : state.store.unfinished_batches()) {
        const auto batch = batch_of(state, id);
        state.scheduler.note_submission(batch->request, batch->ids.size());
        for (const auto& [name, count] : state.store.tally(batch->ids)) {
            state.live_batches[id][static_cast<size_t>(parse_code<JobState>(name))] = count;
        }
        each_run(state, batch->ids, {JobState::held, JobState::queued, JobState::running},
                 [&](const Job& job) { index(state, job, *batch); });
        if (batch->refusals.empty()) continue;
        state.refused_batches.insert(id);
        state.fault_deadlines.emplace(state.now, id);
    }
}

std::map<std::string, int64_t> by_name(const Tally& tally) {
    std::map<std::string, int64_t> counts;
    for (size_t i = 0; i < tally.size(); ++i) {
        if (tally[i] > 0) counts[code_of(static_cast<JobState>(i))] = tally[i];
    }
    return counts;
}

Job ended(Job job, JobState state, JobEnd end) {
    job.state = state;
    job.end = std::move(end);
    job.approval.reset();
    job.awaits_dependencies = false;
    job.cancel_requested = false;
    return job;
}

}  // namespace berth::core
