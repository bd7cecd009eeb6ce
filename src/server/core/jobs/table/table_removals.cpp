// The part of the job table that removes ended jobs, and keeps them from that.
#include "server/core/jobs/table/table.h"
#include "server/store/job_directories.h"
#include "server/store/snapshot_records.h"
#include "transfer/checkpoint_layout.h"

namespace berth::core {

namespace {

// As the time at which a batch has ended, it says that keep_for has taken all but the jobs that are kept or have left
// files.
constexpr Time only_kept_jobs_left{-1ms};

}  // namespace

bool JobTable::has_files_in_use(IdRange ids) const {
    bool is_needed = false;
    file_users_.each_overlapping(ids, [&](IdRange /*used*/, const std::set<JobId>& /*batches*/) { is_needed = true; });
    children_.each_overlapping(ids, [&](IdRange parents, const std::set<JobId>& batches) {
        for (const JobId id : batches) {
            const auto children = batch(id);
            is_needed = is_needed || ((children->uses_parent_dir || children->snapshot) &&
                                      unfinished_.overlaps(children->children_of(ids.within(parents))));
        }
    });
    return is_needed;
}

void JobTable::set_kept(const Job& jobs, bool is_kept) {
    Job changed = jobs;
    changed.exempt_from_retention = is_kept;
    jobs.end ? store().put_job(changed) : update(jobs, changed);
    if (!batch(jobs.batch)->has_kept_jobs) amend(jobs.batch, [](Batch& stored) { stored.has_kept_jobs = true; });
    // They get a whole keep_for from now.
    if (!is_kept && !live_batches_.contains(jobs.batch)) store().update_batch(*batch(jobs.batch), now());
}

void JobTable::note_holding(const Job& job) {
    const auto may_have_files = [](const CheckpointCopy& copy) { return !copy.is_empty && !copy.is_dropped; };
    if (std::ranges::none_of(job.copies, may_have_files)) return store().remove_holding({job.id(), false});
    store().put_holding({job.id(), false}, job.batch, batch(job.batch)->request.user, now());
    shared().outbox.has_holdings_to_measure = true;
}

void JobTable::give_up_directory(const Job& job, const std::string& worker, const os::Path& path,
                                 const std::string& disk) {
    store::add_stale_directory(store(), {.worker = worker,
                                         .user = batch(job.batch)->request.user,
                                         .path = {path},
                                         .is_workspace = false,
                                         .disk = disk});
    shared().outbox.workers_to_tidy.insert(worker);
}

void JobTable::give_up_copy(const Job& job, const CheckpointCopy& copy) {
    if (!copy.stash.empty())
        return give_up_directory(job, store::servers_machine,
                                 fmt::format("{}/{}/{}", identity().handed_over, job.id(), copy.stash));
    if (!copy.pool.empty()) return;  // It goes with its allocation.
    give_up_directory(job, copy.worker, copy.path.bytes, copy.disk);
    if (copy.is_draft) give_up_directory(job, copy.worker, transfer::CheckpointLayout(copy.path.bytes).draft(copy.id));
}

void JobTable::give_up_files(const Job& job) {
    for (const Attempt& attempt : job.attempts) {
        for (const AttemptPart& part : attempt.parts) shared().outbox.pruned_launches.push_back(job.launch_of(part));
    }
    for (const CheckpointCopy& copy : job.copies) {
        if (!copy.pool.empty()) continue;  // What was handed over goes with the logs.
        // A stray may make its directory again, so its own worker looks once more when it is back.
        Strings workers{copy.worker};
        for (const int launch : copy.strays) {
            if (const AttemptPart& part = job.part({job.id(), launch}); part.pool.empty())
                workers.push_back(part.worker);
        }
        for (const std::string& worker : workers) {
            give_up_directory(job, worker, copy.path.bytes);
            if (job.launches > 1 || batch(job.batch)->origins)
                give_up_directory(job, worker, transfer::CheckpointLayout(copy.path.bytes).own_folder());
        }
    }
}

void JobTable::remove_batch(const Batch& batch) {
    store().remove_batch(batch.ids);
    batch_cache_.erase(batch.id());
    if (!batch.snapshot) return;
    store().remove_holding({batch.id(), true});
    store::count_snapshot_use(store(), batch, -1);
    shared().outbox.pruned_snapshots[batch.id()] = batch.request.user;
    for (const std::string& worker : store::give_up_workspaces(store(), batch.id()))
        shared().outbox.workers_to_tidy.insert(worker);
}

void JobTable::remove(const std::vector<Job>& runs) {
    const auto batch = this->batch(runs.front().batch);
    const auto live = live_batches_.find(batch->id());
    std::map<std::string, int64_t> tally = batch->tally;
    IdRanges ranges;
    for (const Job& run : runs) {
        if (run.attempts.empty()) store().put_job(run);  // it may be only a part of its row
        give_up_files(run);
        if (run.state != JobState::succeeded) store().add_removed_failure(failure_of(run));
        if (live != live_batches_.end()) live->second[static_cast<size_t>(run.state)] -= run.ids.size();
        tally[code_of(run.state)] -= run.ids.size();
        if (tally[code_of(run.state)] <= 0) tally.erase(code_of(run.state));
        ranges.push_back(run.ids);
    }
    for (const IdRange ids : normalised(std::move(ranges))) {
        store().remove_jobs(ids);
        shared().outbox.changed_jobs.add(ids);
    }
    if (store().jobs(batch->ids, 1).empty()) return remove_batch(*batch);
    amend(batch->id(), [&](Batch& stored) {
        stored.tally = tally;
        stored.has_gaps = true;
        if (stored.noted_job && !find(*stored.noted_job)) stored.noted_job.reset();
    });
}

int64_t JobTable::remove_ended(JobId batch_id, int64_t most_runs) {
    const auto batch = this->batch(batch_id);
    if (has_files_in_use(batch->ids)) return store().update_batch(*batch, now()), 0;
    if (store().has_unexpired_holdings(IdRange::only(batch_id), true))
        return store().update_batch(*batch, only_kept_jobs_left), 0;
    const bool spares_some = batch->has_kept_jobs || store().has_unexpired_holdings(batch->ids, false);
    const auto runs = spares_some ? store().unkept_jobs(batch->ids, most_runs) : store().jobs(batch->ids, most_runs);
    if (!runs.empty()) {
        remove(runs);
    } else if (spares_some) {
        store().update_batch(*batch, only_kept_jobs_left);
    } else {
        remove_batch(*batch);
    }
    return std::ssize(runs);
}

}  // namespace berth::core
