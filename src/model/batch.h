// A batch is the jobs of one submission, which have consecutive ids.
//
// Its record has three parts: the spec that all its jobs share, the few values in which they differ, and its progress.
// It takes the same room for a million jobs as for one, since a job's values are worked out from its id. A row for each
// job was rejected: a submit would then take time in proportion to its size.
#pragma once

#include "model/job.h"
#include "model/placeholders.h"
#include "model/service.h"
#include "model/spec.h"

namespace berth {

constexpr int64_t largest_batch = 10'000'000;
constexpr Bytes largest_sweep = 2 * mebibyte;  // It holds for all of its values together.

struct SweepAxis {
    std::string key;
    std::vector<RawText> values;
    bool paired = false;  // It advances in step with the axis before it, so that the jobs can have any values.
};
BOOST_DESCRIBE_STRUCT(SweepAxis, (), (key, values, paired))

// How many combinations of values it has.
int64_t size_of(const std::vector<SweepAxis>& sweep);

int threads_for(Millicpus cpus);

// All that `rerun` repeats.
struct BatchSpec : JobSpec {
    bool templated = false;
    std::vector<RawText> appended;  // A rerun adds these to the command, or to each line.
    IdRanges after;
    IdRanges after_any;
    std::vector<IdRanges> after_failure;  // Each is also in `after_any`, and needs a job that has not succeeded.
    IdRanges after_start;
    bool uses_parent_dir = false;
    bool uses_parent_dirs = false;
    std::optional<PruneRule> prune;
    std::optional<ServiceSpec> service;
    std::optional<JobId> needs;  // Its jobs are clients of this service.
    std::string submit_host;
    RawText output;
    int max_failures = 0;  // 0 is no limit.
    RawText on_end;
    RawText on_fail;
    RawText notify;
    // Releases up to 1.1.0 pasted values into a shell line as they were, let `echo` expand escapes and set MASTER_PORT.
    // What was submitted to one of them still runs in that way.
    bool has_old_shell_rules = false;
    std::string overrides_digest;  // It covers --env, and the script and the arguments of sbatch.
};
BOOST_DESCRIBE_STRUCT(BatchSpec, (JobSpec),
                      (templated, appended, after, after_any, uses_parent_dir, submit_host, output, max_failures,
                       on_end, on_fail, notify, has_old_shell_rules, overrides_digest, uses_parent_dirs, prune, service,
                       needs, after_failure, after_start))

struct JobValues {
    std::vector<SweepAxis> sweep;  // The last axis varies fastest.
    int64_t first_index = 0;       // The first job has this place in the sweep.
    std::vector<int64_t> indices;  // If there are any, they are the jobs' {i}, in place of their places.
};
BOOST_DESCRIBE_STRUCT(JobValues, (), (sweep, first_index, indices))

// Frozen code, and the commit that it was frozen at. Each `retry --snapshot` adds one to a batch, and the jobs that get
// it have a workspace of their own.
struct Edition {
    Snapshot snapshot;
    std::string commit;
};
BOOST_DESCRIBE_STRUCT(Edition, (), (snapshot, commit))

// The jobs whose checkpoint directories those of a `rerun --resume` begin with.
struct Origins {
    IdRanges jobs;
    int64_t heirs_of_each = 1;
};
BOOST_DESCRIBE_STRUCT(Origins, (), (jobs, heirs_of_each))

struct BatchProgress {
    std::vector<Refusal> refusals;
    std::map<std::string, int64_t> tally;  // It counts jobs by state. The stored one is current once all have ended.
    std::optional<JobId> noted_job;        // This job has notes, so that a list need not read them all.
    int64_t failures_at_last_hold = 0;
    Strings made_callbacks;
    std::string callback_trouble;
    int callback_round = 0;  // It counts how often a lost job has come back, so that the end was to be told again.
    bool has_kept_jobs = false;
    bool has_edited_jobs = false;  // Whoever sets Job::request must set it, or `rerun` and `ls` pass over the change.
    bool has_gaps = false;         // Some of its jobs have been removed.
    bool is_kept_off = false;      // It has been so somewhere. See server/core/fleet/failure_streaks.h.
    bool is_attended = false;      // A `berth run` follows it. See server/links/attendance.h.
    std::string image_digest;      // The first worker to get ready for it has resolved its image to this.
    std::string setup_trouble;     // It has the last lines of the latest --setup that failed.
    int64_t reports_of_a_whole_run = 0;  // It is the most reports of the --prune key that a job has succeeded with.
    std::vector<Edition> later_editions;
};
BOOST_DESCRIBE_STRUCT(BatchProgress, (),
                      (refusals, tally, noted_job, failures_at_last_hold, made_callbacks, callback_trouble,
                       callback_round, has_kept_jobs, has_edited_jobs, has_gaps, is_kept_off, is_attended, image_digest,
                       setup_trouble, reports_of_a_whole_run, later_editions))

struct Batch : BatchSpec, JobValues, BatchProgress {
    IdRange ids;  // The first is also the batch's own id.
    Request request;
    std::optional<JobId> first_parent;  // With --after-each, the other jobs' parents follow this one in order.
    // These are all the jobs of its submission, if that has made several batches. Each holds what concerns them all.
    std::optional<IdRange> submission;
    bool is_rerun = false;
    Time submitted_at;
    std::string unseen_warnings;
    bool needed_approval = false;  // It did when it was submitted.
    Bytes size = 0;                // It includes its lines and its environment.
    std::string request_digest;    // It covers what a repeat with the same key must have too.
    IdRanges uses_files_of;        // `rm` spares these jobs while it is unfinished.
    std::optional<Origins> origins;
    std::optional<IdRange> rerun_ids;  // The first batch of a rerun has the answer for a repeat with the same key.

    JobId id() const { return ids.first; }
    int64_t count_awaited_ranges() const;
    bool has_lines() const { return shell && command.empty(); }
    IdRange submission_ids() const { return submission.value_or(ids); }
    IdRange parents_of(IdRange jobs) const { return jobs.moved_by(first_parent.value() - id()); }
    IdRange children_of(IdRange parents) const { return parents.moved_by(id() - first_parent.value()); }
    // It is the job that {parent_dir} is of: its own from --after-each, or else the only one in --after.
    std::optional<JobId> parent_of(JobId job) const;
    std::optional<JobId> origin_of(JobId job) const;
    // Edition 0 is what was submitted. The batch must have a snapshot.
    Edition edition(int number) const;
    Strings snapshot_digests() const;
    bool uses_checkpoints_of_after() const { return uses_parent_dirs || (uses_parent_dir && !first_parent); }
    // A worker then has work to do before each job can start.
    bool needs_preparation() const {
        return snapshot || uses_parent_dir || uses_parent_dirs || origins || worker_env || !image.empty();
    }
    std::string commit_at_submit() const { return is_rerun && !snapshot ? "" : commit; }
    int64_t place_of(JobId job) const { return first_index + job - id(); }
    int64_t index_of(JobId job) const {
        return indices.empty() ? place_of(job) : indices.at(static_cast<size_t>(place_of(job)));
    }
};
BOOST_DESCRIBE_STRUCT(Batch, (BatchSpec, JobValues, BatchProgress),
                      (ids, request, first_parent, submission, is_rerun, submitted_at, needed_approval, size,
                       request_digest, uses_files_of, origins, rerun_ids, unseen_warnings))

// The values for a new batch with a job for each of these. Their size does not depend on the jobs that are left out.
JobValues values_for(const Batch& batch, const IdRanges& jobs);
// The same, with a job for each of these and each combination of `sweep`, whose keys replace those of the batch.
JobValues values_for(const Batch& batch, const IdRanges& jobs, const std::vector<SweepAxis>& sweep);

inline const Request& request_of(const Job& job, const Batch& batch) {
    return job.request ? *job.request : batch.request;
}

// Replaces {i} and the sweep's {KEY}s with the values of the job at `index`. The last axis varies fastest.
std::string fill_template(std::string_view text, const std::vector<SweepAxis>& sweep, int64_t index);

// The same, if the batch is one that has placeholders, and with {parent}.
Placeholders placeholders_of(const Batch& batch, JobId job);  // The batch must outlive the result.
std::string fill_for_job(std::string_view text, const Batch& batch, JobId job);

// Only the worker knows what these two stand for.
constexpr const char* parent_dir_key = "parent_dir";
constexpr const char* parent_dirs_key = "parent_dirs";
// The file that --output names for that job. It also takes {id}.
std::string output_of(const Batch& batch, JobId job);
bool gives_each_job_a_file(const Batch& batch);

// The sweep's values for that job, by key.
std::map<std::string, std::string> sweep_of(const Batch& batch, JobId job);

// For --vram auto, jobs are of one kind if the same user runs the same command, --env and sweep in the same directory.
std::string kind_of(const Batch& batch);

// About how much memory the batch takes, without its context and its lines.
Bytes record_size(const Batch& batch);
Bytes size_of(const std::vector<RawText>& texts);

// The argv that runs a line of shell on any machine. A worker that has bash uses that.
std::vector<RawText> shell_command(const std::vector<RawText>& words);

// Without --norc, Debian's bash reads ~/.bashrc whenever SSH_CLIENT is set.
constexpr const char* bash_command = "/bin/bash --norc";

// The line as bash has to be given it, so that it runs by the rules that the batch was submitted under.
RawText line_to_run(const Batch& batch, const RawText& line);

// What a job is called in a list: its name, or else its command as one would type it.
std::string title_of(const std::string& name, const std::vector<RawText>& argv);

bool is_sweep_key(std::string_view text);

// Reads KEY=a,b,c. A comma within brackets of any kind does not split, and an empty value counts.
// Values that each end in a NUL byte are taken as they are.
SweepAxis parse_sweep(std::string_view text);

}  // namespace berth
