// The one owner of the jobs' state in the server.
//
// The store has the truth, and this class has indexes into it that it can always rebuild. Every change goes through
// update(), which keeps the store, the scheduler, the indexes and the event record in step. The rules in the folders
// beside this one are plain functions that read a job, change a copy and call that.
//
// Holding all jobs in memory was rejected, since a server must stay small with millions of them.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>

#include "model/ending.h"
#include "sched/forecast.h"
#include "server/core/common/component.h"
#include "server/core/jobs/table/backlog.h"
#include "server/core/jobs/table/deadlines.h"
#include "server/core/jobs/table/meter.h"
#include "server/core/jobs/table/service_entry.h"
#include "server/core/jobs/table/watches.h"

namespace berth::core {

using Tally = std::array<int64_t, 6>;  // jobs by JobState

// A part of an attempt that has just started, or that has ended with this outcome.
struct PartNews {
    JobId job = 0;
    std::shared_ptr<const Batch> batch;
    AttemptPart part;
};

// A launch was seen to be over its claim.
struct Overrun {
    LaunchId launch;
    Time at;
};

struct RecentEnd {
    IdRange ids;
    JobId batch = 0;
    JobState state = JobState::succeeded;
};

class JobTable : public Component {
public:
    using Component::Component;

    // Rebuilds the indexes from the store. The workers must be known already.
    void load();

    std::optional<Job> find(JobId id) const;

    // These two throw if there is no such job.
    Job get(JobId id) const;
    void require_known(const IdRanges& ranges) const;

    // The job, if this launch is one that it is running on that worker. A report about any other changes nothing.
    std::optional<Job> running(LaunchId launch, const std::string& worker) const;

    std::shared_ptr<const Batch> batch(JobId id) const;

    // Throws if one of the jobs needs the checkpoint directory of a parent that has been removed.
    void require_parents(const Batch& batch, IdRange jobs) const;

    // For a command that makes a job for each of these, and so passes over the removed ones.
    std::optional<std::string> warning_on_removed_failures(const IdRanges& ranges) const;

    // Jobs by state. For a submission, those that were removed after a failure still count.
    std::map<std::string, int64_t> tally_of(const Batch& batch) const;
    std::map<std::string, int64_t> tally_of_submission(const Batch& batch) const;

    // What the job runs, and its environment and the like, with their placeholders filled.
    std::vector<RawText> command_of(const Batch& batch, JobId job) const;
    Context context_of(const Batch& batch, JobId job) const;

    // Visits the runs within `ids` that are in one of `states`, in order. `visit` may change the run that it is given.
    void each_run(IdRange ids, const std::vector<JobState>& states, const std::function<void(const Job&)>& visit) const;
    // Visits the batches that have jobs among `ranges`, with their part of each range, without reading their runs.
    void each_batch(const IdRanges& ranges, const std::function<void(const Batch&, IdRange)>& visit) const;
    void each_unfinished_run(IdRange ids, const std::function<void(const Job&)>& visit) const;

    IdRanges yet_to_start(const IdRanges& among) const;

    JobId last_id() const { return last_id_; }
    const IdSet& unfinished() const { return unfinished_; }
    IdRanges unfinished_of(const std::string& user) const;
    int64_t count_unfinished(JobState state) const { return unfinished_by_state_[static_cast<size_t>(state)]; }
    int64_t count_held_for_failures() const { return held_for_failures_; }
    const Backlog& backlog_of(const std::string& user) { return backlogs_[user]; }
    const std::map<std::string, Backlog>& backlogs() const { return backlogs_; }
    const std::map<JobId, Tally>& live_batches() const { return live_batches_; }
    std::set<JobId> auto_sized_batches(const std::string& kind) const;
    const std::set<JobId>& refused_batches() const { return refused_batches_; }
    const Watches& dependants() const { return dependants_; }
    const std::vector<JobId>& attended_at_load() const { return attended_at_load_; }

    const Watches& children() const { return children_; }  // the live batches with --after-each, by their parents
    // True if an unfinished job uses the files of one of them.
    bool has_files_in_use(IdRange ids) const;

    int64_t count_awaiting_checkpoints() const { return awaiting_checkpoints_; }
    int64_t count_awaiting_service() const { return awaiting_service_; }
    bool is_expected_back(const std::string& worker) const;
    const Deadlines& deadlines() const { return deadlines_; }
    Deadlines& deadlines() { return deadlines_; }

    // Those that have ended since this table was loaded.
    const std::map<std::pair<JobState, EndReason>, int64_t>& ends() const { return ends_; }
    // A running attempt has one from its first sample on.
    const std::map<LaunchId, Meter>& meters() const { return meters_; }
    std::map<LaunchId, Meter>& meters() { return meters_; }
    // These are by worker and card.
    std::map<std::pair<std::string, std::string>, Overrun>& last_overruns() { return last_overruns_; }

    const std::map<JobId, ServiceEntry>& services() const { return services_; }
    std::map<JobId, ServiceEntry>& services() { return services_; }
    // It is null unless that service is ready.
    const Endpoint* endpoint_of(JobId service) const;
    const std::map<JobId, IdRange>& making_way() const { return making_way_; }
    Time& deadlocks_sought_at() { return deadlocks_sought_at_; }

    // The launches that were given up during their workers' silence, and may yet come back. The roster keeps this.
    std::set<LaunchId>& presumed_lost() { return presumed_lost_; }
    // The same job, with what its meters have added up since that was stored.
    Job with_latest_use(Job job) const;

    // For a job that has succeeded, before it is stored as that.
    void learn_length(const Job& job, Duration length);
    sched::Waiting as_waiting(const Job& jobs, const Batch& batch) const;
    std::shared_ptr<const sched::Outset> outset() const;
    // It is null until somebody has asked for an estimate.
    const sched::Forecast* forecast() const { return forecast_ ? &*forecast_ : nullptr; }
    void set_forecast(sched::Forecast forecast) { forecast_ = std::move(forecast); }

    // `jobs` is all of the batch's jobs, and `lines` has a shell line for each, or none.
    void add_batch(const Batch& batch, const Context& context, const std::string& key,
                   const std::vector<std::string_view>& lines, const Job& jobs);

    // `before` is a run, or part of one, as it is stored now.
    void update(const Job& before, const Job& after, const EventNote& note = {});
    // This is for a change to a job's notes alone, which may come after its end.
    void annotate(const Job& before, const Job& after);

    // For a change to a batch that the scheduler need not know of.
    void amend(JobId batch_id, const std::function<void(Batch&)>& change);
    // The same for each batch of its submission, any of which may be the last to be removed.
    void amend_submission(const Batch& batch, const std::function<void(Batch&)>& change);
    // Returns its number, which is that of the latest edition if the code is the same.
    int add_edition(JobId batch_id, const Edition& edition);
    void set_max_running(JobId batch_id, int max_running);
    // Tells the scheduler of a running job's new time limit. Returns the jobs that this delays.
    std::vector<JobId> apply_time_limit(const Job& job);
    // For a change that is not stored, so that those who watch the jobs look again.
    void note_change(IdRange ids) { shared().outbox.changed_jobs.add(ids); }
    void announce_callback(const std::string& key) { shared().outbox.callbacks.push_back(key); }
    void set_refusals(JobId batch_id, std::vector<Refusal> refusals);
    // From then on, the scheduler tells its jobs from others that ask for the same.
    void mark_kept_off(JobId batch_id);
    void stop_watching_dependencies(const Batch& batch);
    void skip_ids_up_to(JobId id);
    int64_t count_skipped_ids() const;
    void keep_clear_of_slurm_ids();
    // Notes how much the server has cut from an attempt's log, if it still has the job.
    void note_log_cut(LaunchId launch, Bytes cut);

    // The roster tells it that a worker has come or gone. One that has just gone offline is expected back for a while.
    void note_presence(const std::string& worker, std::optional<Time> expected_until = {});

    // Clients cannot reach a service there either.
    void note_silence(const std::string& worker);

    // These have the files removed, also from a worker that returns later.
    void give_up_copy(const Job& job, const CheckpointCopy& copy);
    void give_up_directory(const Job& job, const std::string& worker, const os::Path& path,
                           const std::string& disk = "");

    // Has the job's checkpoints measured, if it may have any.
    void note_holding(const Job& job);
    void note_measured(const store::Holding& holding) { store().put_measurement(holding); }

    void set_kept(const Job& jobs, bool is_kept);
    // Removes ended runs of one batch with their files, and the batch with its last.
    void remove(const std::vector<Job>& runs);
    // For keep_for: removes up to `most_runs` of a batch that has ended, and returns how many.
    int64_t remove_ended(JobId batch_id, int64_t most_runs);

    // Work for the rules. Each `take` gives one piece that is due, and forgets it.
    void request_approval_review() { needs_approval_review_ = true; }
    bool take_approval_review() { return std::exchange(needs_approval_review_, false); }
    std::optional<RecentEnd> take_just_ended();
    // These are the batches of whose --after-start a job has just started, or of whose --after-failure one has come
    // back.
    std::set<JobId> take_followers_to_review() { return std::exchange(followers_to_review_, {}); }
    std::optional<JobId> take_job_to_review();  // Its checkpoints may have come into reach, or gone out of it.
    void request_service_review(JobId service) { services_to_review_.insert(service); }
    std::optional<JobId> take_service_to_review();
    IdRanges take_ends_for_hook() { return std::exchange(ends_for_hook_, {}); }
    std::vector<PartNews> take_part_news() { return std::exchange(part_news_, {}); }
    std::optional<Time> next_deadline() const;

private:
    void cache(Batch batch) const;
    void enqueue(const Job& jobs, const Batch& batch);
    void dequeue(const Job& jobs, const Batch& batch);
    void load_lengths();
    void index(const Job& job, const Batch& batch);
    void count_unfinished(const Job& job, const Batch& batch, int sign);

    void index_service(const Job& jobs, const Batch& batch);
    void load_batch(JobId id);
    void occupy(const Job& job, const Batch& batch, const AttemptPart& part);
    void release_parts(const Job& before, const Job& after, const Batch& batch);
    void tell_of_attempts_end(const Job& before, const Job& after);
    void count_change(const Batch& batch, const Job& before, const Job& after);
    void reshape(const Batch& before, Batch after);
    void give_up_files(const Job& job);
    void remove_batch(const Batch& batch);
    void remember_noted_job(const Job& job);
    [[noreturn]] void fail_unknown(IdRange ids) const;

    JobId last_id_ = 0;
    IdSet unfinished_;
    std::map<std::string, IdSet> unfinished_by_user_;
    Tally unfinished_by_state_{};
    int64_t held_for_failures_ = 0;
    std::map<std::string, Backlog> backlogs_;                    // by user
    std::map<JobId, Tally> live_batches_;                        // those with unfinished jobs
    std::map<std::string, std::set<JobId>> auto_sized_batches_;  // the live ones with --vram auto, by kind
    std::set<JobId> refused_batches_;                            // the live ones that a worker has refused
    std::vector<JobId> attended_at_load_;
    Watches dependants_;
    Watches awaiting_starts_;
    Watches following_failures_;
    std::set<JobId> followers_to_review_;
    Watches children_;
    Watches file_users_;                     // These are the live batches, by their `uses_files_of`.
    std::set<JobId> resuming_from_workers_;  // These are queued, and have checkpoints on a worker.
    std::set<JobId> to_review_;
    int64_t awaiting_checkpoints_ = 0;
    std::map<std::string, Time> expected_back_;
    std::map<JobId, ServiceEntry> services_;
    std::set<JobId> services_to_review_;
    std::map<JobId, IdRange> making_way_;
    int64_t awaiting_service_ = 0;
    Time deadlocks_sought_at_;

    bool needs_approval_review_ = true;
    IdRanges ends_for_hook_;
    std::deque<RecentEnd> just_ended_;  // what follows from them has yet to be done
    Deadlines deadlines_;
    sched::Queue deferred_;  // These wait for other jobs or for a time. Only a forecast looks at them.
    std::optional<sched::Forecast> forecast_;
    std::vector<PartNews> part_news_;

    std::map<LaunchId, Meter> meters_;
    std::map<std::pair<std::string, std::string>, Overrun> last_overruns_;
    std::set<LaunchId> presumed_lost_;
    std::map<std::pair<JobState, EndReason>, int64_t> ends_;

    mutable std::map<JobId, std::shared_ptr<const Batch>> batch_cache_;
    mutable Bytes cached_bytes_ = 0;
    mutable std::pair<JobId, Context> context_cache_;
};

sched::Shape shape_of(const Job& job, const Batch& batch);
sched::Background background_of(const Job& job, const Batch& batch);

sched::FailedOn place_of(const AttemptPart& part);
std::map<std::string, int64_t> by_name(const Tally& tally);

}  // namespace berth::core
