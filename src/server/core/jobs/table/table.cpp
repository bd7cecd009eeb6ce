#include "server/core/jobs/table/table.h"

#include "base/json_mapping.h"
#include "model/job_notes.h"
#include "server/store/snapshot_records.h"

namespace berth::core {
namespace {

// A --vram auto probe whose peak has not grown for this long has shown what it needs.
constexpr Duration peak_settling_time = 2min;

bool is_only_on_a_worker(const CheckpointCopy& copy) {
    return !copy.is_dropped && !copy.is_empty &&
           (!copy.trouble.empty() || (!copy.worker.empty() && copy.stash.empty()));
}

}  // namespace

// Enters an unfinished job in the scheduler and the indexes.
void JobTable::index(const Job& job, const Batch& batch) {
    unfinished_.add(job.ids);
    unfinished_by_user_[batch.request.user].add(job.ids);
    count_unfinished(job, batch, 1);
    enqueue(job, batch);
    index_service(job, batch);
    if (job.is_in_line() && job.avoid_failed_worker_until)
        deadlines_.add(Due::end_of_avoidance, *job.avoid_failed_worker_until, job.ids);
    if (job.approval) deadlines_.add(Due::approval_expiry, job.approval->expires_at, job.ids);
    if (job.not_before) deadlines_.add(Due::begin, *job.not_before, job.ids);
    if (batch.first_parent) children_.add(batch.parents_of(batch.ids), batch.id());
    for (const IdRange ids : batch.uses_files_of) file_users_.add(ids, batch.id());
    if (job.state == JobState::queued &&
        (job.awaits_checkpoints || std::ranges::any_of(job.copies, is_only_on_a_worker)))
        to_review_.insert(*resuming_from_workers_.insert(job.id()).first);
    if (job.awaits_dependencies) {
        for (const auto* awaited : {&batch.after, &batch.after_any}) {
            for (const IdRange ids : *awaited) dependants_.add(ids, batch.id());
        }
        for (const IdRange ids : batch.after_start) awaiting_starts_.add(ids, batch.id());
    }
    for (const IdRanges& group : batch.after_failure) {
        for (const IdRange ids : group) following_failures_.add(ids, batch.id());
    }
    const Sizing sizing = request_of(job, batch).sizing;
    if (sizing != Sizing::given) auto_sized_batches_[kind_of(batch)].insert(batch.id());
    if (job.state != JobState::running) return;
    if (sizing == Sizing::probe || sizing == Sizing::unmeasured) {
        deadlines_.forget(Due::probe_settled, job.ids);
        deadlines_.add(Due::probe_settled, now() + peak_settling_time, job.ids);
    }
    for (const AttemptPart& part : job.attempts.back().parts) {
        if (!part.outcome) occupy(job, batch, part);
    }
}

void JobTable::count_unfinished(const Job& job, const Batch& batch, int sign) {
    unfinished_by_state_[static_cast<size_t>(job.state)] += sign * job.ids.size();
    if (job.is_held_for_failures && !job.approval) held_for_failures_ += sign * job.ids.size();
    if (job.state == JobState::queued && job.awaits_checkpoints) awaiting_checkpoints_ += sign;
    if (job.state == JobState::queued && job.awaits_service && !job.makes_way_for && !job.awaits_dependencies &&
        !job.not_before && !job.awaits_checkpoints)
        awaiting_service_ += sign * job.ids.size();
    backlogs_[batch.request.user].count(job, batch, sign);
}

void JobTable::count_change(const Batch& batch, const Job& before, const Job& after) {
    const auto [entry, reopened] = live_batches_.try_emplace(batch.id());
    Tally& tally = entry->second;
    if (reopened) {
        for (const auto& [name, count] : batch.tally) tally[static_cast<size_t>(parse_code<JobState>(name))] = count;
        store().update_batch(batch, std::nullopt);
        backlogs_[batch.request.user].count(batch, 1);
        if (!batch.refusals.empty()) refused_batches_.insert(batch.id());
    }
    tally[static_cast<size_t>(before.state)] -= before.ids.size();
    tally[static_cast<size_t>(after.state)] += before.ids.size();
    if (unfinished_.overlaps(batch.ids)) return;
    Batch finished = batch;
    finished.tally = by_name(tally);
    finished.is_attended = false;
    store().update_batch(finished, now());
    live_batches_.erase(entry);
    shared().scheduler.lengths().forget_batch(batch.id());
    backlogs_[batch.request.user].count(batch, -1);
    const auto kind =
        auto_sized_batches_.empty() ? auto_sized_batches_.end() : auto_sized_batches_.find(kind_of(batch));
    if (kind != auto_sized_batches_.end() && kind->second.erase(batch.id()) > 0 && kind->second.empty())
        auto_sized_batches_.erase(kind);
    refused_batches_.erase(batch.id());
    if (batch.first_parent) children_.remove(batch.parents_of(batch.ids), batch.id());
    for (const IdRange ids : batch.uses_files_of) file_users_.remove(ids, batch.id());
    if (batch.snapshot) {
        store().put_holding({batch.id(), true}, batch.id(), batch.request.user, now());
        shared().outbox.has_holdings_to_measure = true;
    }
    cache(std::move(finished));
}

// `noted_job` points to one job of the batch that has notes, so that `ls` can show them without a search.
void JobTable::remember_noted_job(const Job& job) {
    const auto known = this->batch(job.batch);
    if (known->ids.size() == 1 || notes_of(job, *known).empty()) return;
    if (known->noted_job && !notes_of(get(*known->noted_job), *known).empty()) return;
    amend(job.batch, [&](Batch& batch) { batch.noted_job = job.id(); });
}

void JobTable::amend_submission(const Batch& batch, const std::function<void(Batch&)>& change) {
    each_batch({batch.submission_ids()}, [&](const Batch& part, IdRange /*ids*/) { amend(part.id(), change); });
}

void JobTable::amend(JobId batch_id, const std::function<void(Batch&)>& change) {
    Batch batch = *this->batch(batch_id);
    change(batch);
    store().amend_batch(batch);
    cache(std::move(batch));
}

int JobTable::add_edition(JobId batch_id, const Edition& edition) {
    const auto before = batch(batch_id);
    const auto last = static_cast<int>(before->later_editions.size());
    if (before->edition(last).snapshot.digest == edition.snapshot.digest) return last;
    amend(batch_id, [&](Batch& stored) { stored.later_editions.push_back(edition); });
    store::count_snapshot_use(store(), *batch(batch_id), 1);
    store::count_snapshot_use(store(), *before, -1);
    return last + 1;
}

sched::Shape shape_of(const Job& job, const Batch& batch) {
    sched::Shape shape = sched::Shape::in_batch(request_of(job, batch), batch.id(), batch.max_running, batch.refusals);
    shape.kept_off_batch = batch.is_kept_off ? batch.id() : 0;
    shape.service = batch.needs.value_or(0);
    shape.tied_to_worker = job.tied_to_worker;
    const auto newest = std::ranges::max_element(job.copies, {}, &CheckpointCopy::newness);
    for (const CheckpointCopy& copy : job.copies) {
        if (copy.generation == newest->generation && !copy.is_empty && copy.stash.empty())
            shape.disks_with_checkpoints.push_back(copy.disk);
    }
    if (!job.avoids) return shape;
    shape.failed_on = place_of(job.attempts.back().deciding_part());
    if (job.avoid_failed_worker_until) shape.failed_on->shunned = *job.avoids;
    return shape;
}

sched::FailedOn place_of(const AttemptPart& part) {
    sched::FailedOn place{part.worker};
    for (const CardClaim& card : part.claim.cards) place.cards.push_back(card.uuid);
    return place;
}

void JobTable::add_batch(const Batch& batch, const Context& context, const std::string& key,
                         const std::vector<std::string_view>& lines, const Job& jobs) {
    store().add_batch(batch, context, key);
    store::count_snapshot_use(store(), batch, 1);
    store().add_lines(batch.id(), lines);
    store().put_job(jobs);
    last_id_ = batch.ids.last;
    backlogs_[batch.request.user].count(batch, 1);
    live_batches_[batch.id()][static_cast<size_t>(jobs.state)] = jobs.ids.size();
    shared().scheduler.note_submission(request_of(jobs, batch), jobs.ids.size());
    context_cache_ = {batch.id(), context};
    cache(batch);
    index(jobs, batch);
}

void JobTable::update(const Job& before, const Job& after, const EventNote& note) {
    ensure(before.ids == after.ids && is_legal_change(before.state, after.state), "a job's change of state is legal");
    ensure(has_ended(after.state) == after.end.has_value(), "exactly the ended jobs have an end");
    if (before.state == JobState::running) remember_noted_job(after);
    const auto batch = this->batch(before.batch);
    dequeue(before, *batch);
    if (before.not_before && !before.end) deadlines_.remove(Due::begin, *before.not_before, before.ids);
    if (!before.end) count_unfinished(before, *batch, -1);
    if (resuming_from_workers_.erase(before.id()) > 0) to_review_.erase(before.id());
    if (before.state == JobState::running) release_parts(before, after, *batch);
    if (before.state == JobState::running && after.state != JobState::running) tell_of_attempts_end(before, after);
    store().put_job(after);
    if (has_ended(after.state)) {
        ends_[{after.state, after.end.value().reason}] += after.ids.size();
        unfinished_.remove(after.ids);
        unfinished_by_user_[batch->request.user].remove(after.ids);
        index_service(after, *batch);
        if (after.launches > 0) note_holding(after);
        just_ended_.push_back({after.ids, after.batch, after.state});
        if (!config().server.on_job_end.empty()) ends_for_hook_.push_back(after.ids);
    } else {
        index(after, *batch);
    }
    const auto review = [&](IdRange /*awaited*/, const std::set<JobId>& batches) {
        followers_to_review_.insert(batches.begin(), batches.end());
    };
    if (before.attempts.empty() && (after.end || !after.attempts.empty()))
        awaiting_starts_.each_overlapping(after.ids, review);
    if (before.end && before.state != after.state) following_failures_.each_overlapping(after.ids, review);
    if (before.state != after.state) count_change(*batch, before, after);
    for (const IdRanges& group : batch->after_failure) {
        for (const IdRange ids : live_batches_.contains(batch->id()) ? IdRanges() : group)
            following_failures_.remove(ids, batch->id());
    }
    if (!note.kind.empty()) {
        record_event(note, after.ids);
    } else if (before.state != after.state) {
        const std::string& detail = note.detail.empty() && after.end ? after.end->detail : note.detail;
        record_event({note.actor, code_of(after.state), detail}, after.ids);
    }
    shared().outbox.changed_jobs.add(after.ids);
}

// For a change to a batch that changes the shape of its jobs.
void JobTable::reshape(const Batch& before, Batch after) {
    each_unfinished_run(after.ids, [&](const Job& job) {
        count_unfinished(job, before, -1);
        count_unfinished(job, after, 1);
        dequeue(job, before);
        enqueue(job, after);
    });
    store().amend_batch(after);
    shared().outbox.changed_jobs.add(after.ids);
    cache(std::move(after));
}

void JobTable::set_refusals(JobId batch_id, std::vector<Refusal> refusals) {
    const auto old = this->batch(batch_id);
    if (old->refusals == refusals) return;
    Batch batch = *old;
    batch.refusals = std::move(refusals);
    if (live_batches_.contains(batch_id) && !batch.refusals.empty()) refused_batches_.insert(batch_id);
    reshape(*old, std::move(batch));
}

void JobTable::mark_kept_off(JobId batch_id) {
    const auto old = this->batch(batch_id);
    if (old->is_kept_off) return;
    Batch batch = *old;
    batch.is_kept_off = true;
    reshape(*old, std::move(batch));
}

void JobTable::set_max_running(JobId batch_id, int max_running) {
    const auto old = this->batch(batch_id);
    Batch batch = *old;
    batch.max_running = max_running;
    each_run(batch.ids, {JobState::running}, [&](const Job& job) {
        for (const AttemptPart& part : job.attempts.back().parts) {
            if (!part.outcome)
                shared().scheduler.set_throttled_batch(part.worker, job.launch_of(part),
                                                       max_running > 0 ? batch_id : 0);
        }
    });
    reshape(*old, std::move(batch));
}

void JobTable::load() {
    last_id_ = store().last_id();
    load_lengths();
    for (const auto& [user, use] : store().records("use")) {
        shared().scheduler.restore_use(user, from_json<sched::PastUse>(use));
    }
    // Adaptive packing learns its mix again from the latest submissions.
    const int64_t relearned = config().policy.gpu_packing == Packing::adaptive ? 1000 : 0;
    for (const JobId id : store().latest_ended_batches({}, relearned)) {
        shared().scheduler.note_submission(batch(id)->request, batch(id)->ids.size());
    }
    for (const JobId id : store().unfinished_batches()) load_batch(id);
}

void JobTable::load_batch(JobId id) {
    const auto batch = this->batch(id);
    shared().scheduler.note_submission(batch->request, batch->ids.size());
    backlogs_[batch->request.user].count(*batch, 1);
    if (batch->is_attended) attended_at_load_.push_back(id);
    Tally& tally = live_batches_[id];
    if (batch->ids.size() > 1) {
        for (const auto& [name, count] : store().tally(batch->ids))
            tally[static_cast<size_t>(parse_code<JobState>(name))] = count;
        each_run(batch->ids, {JobState::held, JobState::queued, JobState::running},
                 [&](const Job& job) { index(job, *batch); });
    } else {
        const Job job = get(id);
        tally[static_cast<size_t>(job.state)] = 1;
        index(job, *batch);
    }
    if (batch->refusals.empty()) return;
    refused_batches_.insert(id);
    deadlines_.add(Due::worker_fault_forgiven, now(), IdRange::only(id));
}

void JobTable::note_log_cut(LaunchId launch, Bytes cut) {
    const auto before = find(launch.job);
    const AttemptPart* part = before ? before->find_part(launch) : nullptr;
    // The cut of a log that is being written grows with each piece, which is not worth a write each time.
    if (part == nullptr || cut <= part->log_cut + part->log_cut / 100) return;
    Job job = *before;
    job.part(launch).log_cut = cut;
    annotate(*before, job);
}

void JobTable::annotate(const Job& before, const Job& after) {
    if (!after.end) return update(before, after);
    store().put_job(after);
    remember_noted_job(after);
}

void JobTable::stop_watching_dependencies(const Batch& batch) {
    for (const auto* awaited : {&batch.after, &batch.after_any}) {
        for (const IdRange ids : *awaited) dependants_.remove(ids, batch.id());
    }
    for (const IdRange ids : batch.after_start) awaiting_starts_.remove(ids, batch.id());
}

IdRanges JobTable::yet_to_start(const IdRanges& among) const {
    IdRanges found;
    for (const IdRange ids : among) {
        each_unfinished_run(ids, [&](const Job& jobs) {
            if (jobs.state != JobState::running && jobs.attempts.empty()) found.push_back(jobs.ids);
        });
    }
    return found;
}

int64_t JobTable::count_skipped_ids() const {
    return to_integer(store().record("server", "skipped_ids").value_or("")).value_or(0);
}

void JobTable::skip_ids_up_to(JobId id) {
    store().put_record("server", "skipped_ids", std::to_string(count_skipped_ids() + id - last_id_));
    last_id_ = id;
    store().skip_ids_up_to(id);
}

void JobTable::keep_clear_of_slurm_ids() {
    constexpr int64_t more_than_one_request_takes = 200'000'000;
    if (const JobId id = identity().slurm_ids.make_room(last_id_, more_than_one_request_takes); id > last_id_)
        skip_ids_up_to(id);
}

std::optional<RecentEnd> JobTable::take_just_ended() {
    if (just_ended_.empty()) return std::nullopt;
    const auto oldest = just_ended_.front();
    just_ended_.pop_front();
    return oldest;
}

void JobTable::note_presence(const std::string& worker, std::optional<Time> expected_until) {
    expected_until ? void(expected_back_[worker] = *expected_until) : void(expected_back_.erase(worker));
    to_review_ = resuming_from_workers_;
    for (auto& [id, service] : services_) {
        if (service.worker == worker && std::exchange(service.latest, std::nullopt)) request_service_review(id);
    }
}

bool JobTable::is_expected_back(const std::string& worker) const {
    const auto expected = expected_back_.find(worker);
    return expected != expected_back_.end() && expected->second > now();
}

std::optional<JobId> JobTable::take_job_to_review() {
    if (awaiting_checkpoints_ > 0 &&
        std::erase_if(expected_back_, [&](const auto& entry) { return entry.second <= now(); }) > 0)
        to_review_ = resuming_from_workers_;
    return to_review_.empty() ? std::nullopt : std::optional(to_review_.extract(to_review_.begin()).value());
}

std::optional<Time> JobTable::next_deadline() const {
    Time next = deadlines_.next(now());
    if (awaiting_checkpoints_ > 0) {
        for (const auto& [worker, deadline] : expected_back_) next = std::min(next, deadline);
    }

    return next == Time::max() ? std::nullopt : std::optional(next);
}

std::map<std::string, int64_t> by_name(const Tally& tally) {
    std::map<std::string, int64_t> counts;
    for (size_t i = 0; i < tally.size(); ++i) {
        if (tally[i] > 0) counts[code_of(static_cast<JobState>(i))] = tally[i];
    }
    return counts;
}

}  // namespace berth::core
