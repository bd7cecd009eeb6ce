// The bodies that the server answers with under /v1, and that --json prints. Durations are in seconds.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "api/requests.h"
#include "base/json.h"
#include "model/event.h"
#include "model/pool.h"
#include "model/resources.h"
#include "model/suspicion.h"
#include "model/why.h"
#include "model/worker.h"

namespace berth::api {

struct Submitted {
    std::optional<JobId> first_id;  // none for a dry run
    std::optional<JobId> last_id;
    int64_t count = 0;
    Strings warnings;
    Why why;
    bool leaves_gpus_unused = false;
    Strings commands;  // for a dry run, those of the first few jobs
};
BOOST_DESCRIBE_STRUCT(Submitted, (), (first_id, last_id, count, warnings, why, leaves_gpus_unused, commands))

struct CardShare {
    int index = 0;
    double share = 0;
    Bytes vram_bytes = 0;
};
BOOST_DESCRIBE_STRUCT(CardShare, (), (index, share, vram_bytes))

// One part of a job's latest attempt.
struct NodeView {
    int rank = 0;
    std::string worker;
    std::vector<CardShare> gpus;
    std::optional<std::string> address;
    std::optional<int> port;
    std::string outcome;
    std::optional<int> pid;
};
BOOST_DESCRIBE_STRUCT(NodeView, (), (rank, worker, gpus, address, port, outcome, pid))

struct AttemptView {
    std::string worker;
    std::vector<CardShare> gpus;
    Time started_at;
    std::optional<Time> ended_at;
    std::string outcome;
    std::vector<JobNote> notes;
    Strings workers;  // by rank
    int edition = 0;  // It rises with each `retry --snapshot` in its batch.
    std::optional<int> failed_rank;
};
BOOST_DESCRIBE_STRUCT(AttemptView, (),
                      (worker, gpus, started_at, ended_at, outcome, notes, workers, edition, failed_rank))

struct RequestView {
    double gpus = 0;
    Bytes vram_bytes = 0;
    double cpus = 0;
    Bytes mem_bytes = 0;
};
BOOST_DESCRIBE_STRUCT(RequestView, (), (gpus, vram_bytes, cpus, mem_bytes))

// The latest sample of a running job. For one that has ended, the first two are means over its last attempt.
struct UsageView {
    std::optional<double> gpu_utilization;
    std::optional<double> cpus;
    std::optional<Bytes> mem_bytes;
    std::optional<Bytes> peak_mem_bytes;
    std::optional<Duration> silent_for;
};
BOOST_DESCRIBE_STRUCT(UsageView, (), (gpu_utilization, cpus, mem_bytes, peak_mem_bytes, silent_for))

// The first members of a job's view. They are apart because Boost.Describe takes only 52 for one struct.
struct JobStatus {
    JobId id = 0;
    JobState state = JobState::queued;
    std::optional<Reason> reason;
    std::optional<EndReason> end_reason;
    std::optional<int> exit_code;
    std::string user;
    std::optional<std::string> worker;
    int attempts = 0;
    std::vector<CardShare> gpus;
    Time submitted_at;
    std::optional<Time> started_at;
    std::optional<Time> ended_at;
    std::optional<Time> estimated_start;
    std::optional<Time> estimated_end;
    std::optional<std::string> held_by;
    bool locked = false;
    Strings share;
    std::optional<std::string> prune;
    std::optional<JobId> resumed_from;
    std::optional<bool> ready;           // Only a service has it.
    std::optional<JobId> service;        // It is the one that it needs.
    std::optional<std::string> clients;  // These are the ids of the unfinished jobs that need it.
};
BOOST_DESCRIBE_STRUCT(JobStatus, (),
                      (id, state, reason, end_reason, exit_code, user, worker, attempts, gpus, submitted_at, started_at,
                       ended_at, estimated_start, estimated_end, held_by, locked, share, prune, resumed_from, ready,
                       service, clients))

// One checkpoint directory of a job.
struct CopyView {
    int attempt = 0;
    int generation = 0;
    int id = 0;
    std::vector<int> ranks;
    int num_nodes = 1;
    std::optional<std::string> worker;  // It has none if it is on the server's machine.
    RawText path;
    bool missed = false;
    std::optional<std::string> disk;  // It has none if a rented worker has handed it over, so that the path is gone.
    bool lost = false;                // Its worker has gone for good, or it cannot be read.
};
BOOST_DESCRIBE_STRUCT(CopyView, (), (attempt, generation, id, ranks, num_nodes, worker, path, missed, disk, lost))

// How much room the files of one user's jobs take, on all machines together.
struct FilesRow {
    std::string user;
    Bytes bytes = 0;
    int64_t unmeasured = 0;  // So many jobs or workspaces have files that are out of reach, or yet to be listed.
    JobId largest_job = 0;
    Bytes largest_bytes = 0;
};
BOOST_DESCRIBE_STRUCT(FilesRow, (), (user, bytes, unmeasured, largest_job, largest_bytes))

struct SnapshotsCheck {
    std::optional<std::string> error;
};
BOOST_DESCRIBE_STRUCT(SnapshotsCheck, (), (error))

struct ReportView {
    int attempt = 0;
    int64_t number = 0;
    RawJson results;
};
BOOST_DESCRIBE_STRUCT(ReportView, (), (attempt, number, results))

struct OwnEnvironmentView {
    std::optional<std::string> image;
    std::optional<std::string> image_digest;
    Strings mounts;
    std::optional<std::string> setup;
};
BOOST_DESCRIBE_STRUCT(OwnEnvironmentView, (), (image, image_digest, mounts, setup))

struct JobView : JobStatus, OwnEnvironmentView {
    Verdict verdict = Verdict::waiting;
    std::string summary;
    std::optional<std::string> nearest_worker;  // whose answer `reason` is
    bool stopping = false;
    bool worker_offline = false;
    std::string name;
    Strings command;
    bool shell = false;  // the last word of `command` is a line for a shell
    std::string cwd;
    std::optional<std::string> snapshot;  // only its owner sees these three
    std::optional<RawText> checkout;      // the top of what was frozen, on its submitter's machine
    std::optional<RawText> workspace;     // on the worker of its latest attempt
    std::string needs;
    RequestView request;
    std::string project;
    int priority = 0;
    bool preemptible = false;
    std::optional<Duration> time_limit;
    std::optional<Duration> idle_timeout;
    std::optional<Bytes> max_log_bytes;
    int retries_left = 0;
    std::string via;
    JobId batch = 0;
    int64_t index = 0;
    std::map<std::string, std::string> sweep;
    std::optional<int> pid;
    std::optional<Bytes> peak_vram_bytes;
    std::optional<std::string> overuse;
    UsageView usage;
    Resources suggested_request;  // what would do for a job that has succeeded, from what it used
    std::optional<std::string> commit_at_submit;
    std::optional<std::string> commit_at_start;
    bool code_changed = false;
    std::vector<JobNote> notes;  // of its latest attempt
    std::optional<std::string> last_line;
    std::vector<AttemptView> history;
    std::optional<RawJson> results;       // for those who may read its log
    std::string checkpoint_dir;           // on the worker of its latest attempt
    std::optional<std::string> log_path;  // of that attempt, on the server
    std::optional<int> port;
    std::optional<std::string> slurm_job_id;
    std::optional<std::string> node;
    std::optional<JobId> parent;
    std::optional<Time> begins_at;
    std::optional<std::string> output;
    int slices_left = 0;  // after this one
    bool kept = false;
    int num_nodes = 1;  // `request` is for each of them
    std::vector<NodeView> nodes;
    std::optional<int> failed_rank;     // the first to fail, if it has several
    std::vector<CopyView> checkpoints;  // The newest come first.
    Strings earlier_results;            // These keys of `results` are from earlier attempts.
};
BOOST_DESCRIBE_STRUCT(JobView, (JobStatus, OwnEnvironmentView),
                      (verdict, summary, nearest_worker, stopping, worker_offline, name, command, shell, cwd, snapshot,
                       checkout, workspace, needs, request, project, priority, preemptible, time_limit, idle_timeout,
                       max_log_bytes, retries_left, via, batch, index, sweep, pid, peak_vram_bytes, overuse, usage,
                       suggested_request, commit_at_submit, commit_at_start, code_changed, notes, last_line, history,
                       results, checkpoint_dir, log_path, port, slurm_job_id, node, parent, begins_at, output,
                       slices_left, kept, num_nodes, nodes, failed_rank, checkpoints, earlier_results))

struct Samples {
    std::optional<int> attempt;  // from 1; none if the job has not run
    Duration step{};
    std::vector<UsePoint> samples;
    // These hold for the whole attempt, also where samples are missing.
    std::optional<double> gpu_utilization;
    std::optional<Bytes> peak_mem_bytes;
    std::optional<Bytes> peak_vram_bytes;  // It is the most on any one card.
    Bytes claimed_mem_bytes = 0;
    std::vector<CardShare> gpus;
};
BOOST_DESCRIBE_STRUCT(Samples, (),
                      (attempt, step, samples, gpu_utilization, peak_mem_bytes, peak_vram_bytes, claimed_mem_bytes,
                       gpus))

struct NotedJob {
    JobId id = 0;
    std::vector<JobNote> notes;
};
BOOST_DESCRIBE_STRUCT(NotedJob, (), (id, notes))

// Unfinished jobs of a batch that ask for the same and stand alike.
struct JobGroup {
    std::string jobs;  // in words, such as "jobs 3,7-9"
    int64_t count = 0;
    Verdict verdict = Verdict::waiting;
    std::string needs;
    std::string summary;  // of the first
};
BOOST_DESCRIBE_STRUCT(JobGroup, (), (jobs, count, verdict, needs, summary))

// One submission as a row of `ls`.
struct QueueRow {
    JobId first_id = 0;
    JobId last_id = 0;
    std::map<std::string, int64_t> states;
    std::string title;              // its name, or else its command
    JobView job;                    // the first that waits; else that runs; else that did not succeed; else the last
    std::optional<NotedJob> noted;  // one of its jobs that has notes, which may not be that one
    std::vector<JobGroup> groups;   // only if edits have made its jobs differ, so that `job` cannot speak for them
    std::optional<Time> estimated_end;  // It is that of its last job.
};
BOOST_DESCRIBE_STRUCT(QueueRow, (), (first_id, last_id, states, title, job, noted, groups, estimated_end))

// The row of one job by itself.
QueueRow row_of(const JobView& job);

struct QueueView {
    std::vector<QueueRow> rows;
    std::optional<JobId> next;  // pass it as `from` for the rows that follow
    bool shared = false;
    bool hides_older = false;  // there are ended jobs that only `all` lists
    int64_t unfinished = 0;    // submissions, whatever was selected
};
BOOST_DESCRIBE_STRUCT(QueueView, (), (rows, next, shared, hides_older, unfinished))

struct ResultsRow {
    JobId id = 0;
    JobState state = JobState::queued;
    std::map<std::string, std::string> sweep;
    std::optional<RawJson> results;  // for those who may read its log
    Strings earlier_results;
};
BOOST_DESCRIBE_STRUCT(ResultsRow, (), (id, state, sweep, results, earlier_results))

// It adds what a table of results needs to know.
struct JobResults : ResultsRow {
    std::optional<EndReason> end_reason;
    std::string variant;                 // Jobs have the same one if they differ only in their sweep values.
    std::optional<std::string> trouble;  // It is the text of the note `bad_results`.
};
BOOST_DESCRIBE_STRUCT(JobResults, (ResultsRow), (end_reason, variant, trouble))

struct SelectedIds {
    std::string ids;  // empty if there are none
    Strings warnings;
};
BOOST_DESCRIBE_STRUCT(SelectedIds, (), (ids, warnings))

struct Progress {
    int64_t total = 0;
    int64_t unfinished = 0;
    int64_t unsuccessful = 0;      // counted once all have ended
    std::optional<int> exit_code;  // likewise
    std::string message;           // on the first that did not succeed, or on one that cannot start as things are
};
BOOST_DESCRIBE_STRUCT(Progress, (), (total, unfinished, unsuccessful, exit_code, message))

struct Changed {
    int64_t count = 0;
    std::string ids;
    Strings warnings;
};
BOOST_DESCRIBE_STRUCT(Changed, (), (count, ids, warnings))

struct CardJob {
    JobId id = 0;
    double share = 0;      // claimed
    double footprint = 0;  // the larger of that and its measured use
    std::optional<Bytes> used_bytes;
    std::string user;
    std::optional<Duration> idle_for;  // once that is long enough for the note `idle`
};
BOOST_DESCRIBE_STRUCT(CardJob, (), (id, share, footprint, used_bytes, user, idle_for))

struct CardView {
    std::string worker;
    int index = 0;
    std::string model;
    std::string uuid;
    CardMode mode = CardMode::shareable;
    bool available =
        true;  // false if it is unusable, unreadable, unhealthy or switched off, or its worker is not online
    bool switched_off = false;
    std::optional<std::string> driver_trouble;
    Bytes vram_bytes = 0;
    std::optional<Bytes> used_bytes;
    Bytes foreign_bytes = 0;
    Bytes free_bytes = 0;
    double free_share = 0;
    std::vector<CardJob> jobs;
    std::vector<ForeignProcess> foreign;
    std::optional<double> utilization;
    std::optional<double> power_watts;
    std::optional<int> temperature;
    CardHealth health = CardHealth::ok;
    std::optional<std::string> health_detail;
    bool draining = false;       // it would be available, but its worker takes no more jobs
    bool is_free = false;        // A job of the caller's could have it whole, and nothing else computes on it.
    bool has_outsiders = false;  // A process outside berth computes on it.
    std::optional<JobId> reserved_for;
    std::optional<std::string> only_for;  // Its worker takes no other user's jobs.
};
BOOST_DESCRIBE_STRUCT(CardView, (),
                      (worker, index, model, uuid, mode, available, switched_off, driver_trouble, vram_bytes,
                       used_bytes, foreign_bytes, free_bytes, free_share, jobs, foreign, utilization, power_watts,
                       temperature, health, health_detail, draining, is_free, has_outsiders, reserved_for, only_for))

struct WorkerView {
    std::string name;
    WorkerState state = WorkerState::offline;
    std::optional<std::string> pool;
    bool gpu = true;
    std::vector<CardView> cards;
    std::string host;
    Strings aliases;
    Strings tags;
    double cpus = 0;
    double cpus_claimed = 0;
    Bytes mem_bytes = 0;
    Bytes mem_claimed_bytes = 0;
    std::vector<JobId> jobs;
    Strings notes;
    std::optional<std::string> driver_version;
    std::optional<std::string> driver_trouble;
    std::optional<Time> last_seen;
    std::optional<Time> ends_at;
    bool cgroups = false;
    std::optional<std::string> why_no_cgroups;
    bool confines_devices = false;
    Strings shortcomings;  // they are among the notes too
    std::optional<std::string> drain_reason;
    std::optional<Time> down_from;  // These two are of a downtime that is not over.
    std::optional<Time> down_until;
};
BOOST_DESCRIBE_STRUCT(WorkerView, (),
                      (name, state, pool, gpu, cards, host, aliases, tags, cpus, cpus_claimed, mem_bytes,
                       mem_claimed_bytes, jobs, notes, driver_version, driver_trouble, last_seen, ends_at, cgroups,
                       why_no_cgroups, confines_devices, shortcomings, drain_reason, down_from, down_until))

BOOST_DEFINE_ENUM_CLASS(PoolState, ok, backoff, paused)

struct AllocationView {
    std::string worker;
    std::optional<std::string> id;
    std::string status;
    Time submitted_at;
};
BOOST_DESCRIBE_STRUCT(AllocationView, (), (worker, id, status, submitted_at))

struct PoolView {
    std::string name;
    PoolState state = PoolState::ok;
    int demand = 0;   // of a paused pool, once it is resumed
    Strings pending;  // the backend's ids, which are text: Slurm's 812_3, for one
    Strings running;
    std::optional<std::string> error;
    std::string backend;  // as text, since a later server may have more kinds
    int max_workers = 0;
    std::vector<AllocationView> allocations;
    std::optional<std::string> limited_by;  // cpus or mem, if that takes more workers than the cards would
    std::optional<std::string> limit_detail;
    std::optional<Time> retry_at;  // while it backs off
};
BOOST_DESCRIBE_STRUCT(PoolView, (),
                      (name, state, demand, pending, running, error, backend, max_workers, allocations, limited_by,
                       limit_detail, retry_at))

struct TokenView {
    std::string name;
    Role role = Role::client;
    std::string user;
    Time created_at;
    bool read_only = false;
    std::optional<std::string> takes_jobs_of;  // for a worker's token that is limited to one user
    std::string allows;                        // all that, in words
};
BOOST_DESCRIBE_STRUCT(TokenView, (), (name, role, user, created_at, read_only, takes_jobs_of, allows))

struct NewToken {
    std::string name;
    std::string token;
    Strings warnings;
};
BOOST_DESCRIBE_STRUCT(NewToken, (), (name, token, warnings))

struct UsageRow {
    std::string user;
    std::string project;
    int64_t attempts = 0;
    double gpu_hours = 0;
    double cpu_hours = 0;
    double measured_hours = 0;  // the time of the attempts whose memory was measured, which the next two cover
    double claimed_gib_hours = 0;
    double used_gib_hours = 0;             // at each attempt's peak
    std::optional<double> idle_gpu_hours;  // It is unknown unless some card's use was measured.
    std::optional<double> capacity_share;  // It is the part that `gpu_hours` is of what all cards could have given.

    void add(const UsageRow& part);
};
BOOST_DESCRIBE_STRUCT(UsageRow, (),
                      (user, project, attempts, gpu_hours, cpu_hours, measured_hours, claimed_gib_hours, used_gib_hours,
                       idle_gpu_hours, capacity_share))

struct OutsideUse {
    std::string worker;
    int card = 0;
    int pid = 0;
    std::string name;
    Bytes vram_bytes = 0;
    std::optional<Time> since;
};
BOOST_DESCRIBE_STRUCT(OutsideUse, (), (worker, card, pid, name, vram_bytes, since))

// What one user holds now.
struct WhoRow {
    std::string user;
    double gpus = 0;
    std::optional<double> gpu_utilization;
    double idle_gpus = 0;
    int64_t running = 0;
    int64_t waiting = 0;
    std::optional<double> max_gpus;
    std::optional<int64_t> max_running;
    std::optional<Time> quota_until;
    std::vector<OutsideUse> outside;
};
BOOST_DESCRIBE_STRUCT(WhoRow, (),
                      (user, gpus, gpu_utilization, idle_gpus, running, waiting, max_gpus, max_running, quota_until,
                       outside))

struct PastJob {
    JobId id = 0;
    Request request;
    JobId batch = 0;
    int max_running = 0;
    Time ready_at;  // when it last entered the queue, after any hold or dependency
    Duration duration{};
    int64_t like = 0;  // It is the same for jobs of one user, command and size.
    bool succeeded = false;
};
BOOST_DESCRIBE_STRUCT(PastJob, (), (id, request, batch, max_running, ready_at, duration, like, succeeded))

struct History {
    std::vector<WorkerSpec> workers;  // on the first page
    std::vector<PastJob> jobs;
};
BOOST_DESCRIBE_STRUCT(History, (), (workers, jobs))

struct ServerStatus {
    int pid = 0;
    std::string version;
    int revision = 0;
    Strings abilities;
    std::string host;
    Time started_at;
    bool shared = false;
    std::optional<std::string> address;
    std::string config;
    bool config_changed = false;  // since the server read it
    std::string state_directory;
    std::optional<std::string> storage_error;
    std::string user;  // who the caller is
    bool admin = false;
    bool read_only = false;
    int64_t running = 0;
    int64_t waiting = 0;
    Bytes snapshot_file_limit_bytes = 0;
    SlurmIds slurm_ids;
    Time now;
};
BOOST_DESCRIBE_STRUCT(ServerStatus, (),
                      (pid, version, revision, abilities, host, started_at, shared, address, config, config_changed,
                       state_directory, storage_error, user, admin, read_only, running, waiting,
                       snapshot_file_limit_bytes, slurm_ids, now))

// On a page of jobs or events: where the next page starts.
constexpr const char* next_header = "berth-next";

// On a view: how long the server took to make it, as "view;dur=MILLISECONDS". A client that polls can pace itself by
// it.
constexpr const char* timing_header = "server-timing";

// The headers of a reply with a piece of a log.
namespace log_header {
constexpr const char* cursor = "berth-cursor";      // pass it back for the next piece
constexpr const char* stream = "berth-stream";      // out or err: that of the first byte
constexpr const char* switches = "berth-switches";  // with `mixed`, the offsets at which the other stream takes over
constexpr const char* skipped =
    "berth-skipped";  // with `tail`, the bytes of the attempt that it has passed over, if any
constexpr const char* missing = "berth-missing";  // It is there if output before this piece was cut or lost.
constexpr const char* attempt = "berth-attempt";  // from 1
constexpr const char* state = "berth-state";      // the job's; an empty piece of an ended job is the end
}  // namespace log_header

}  // namespace berth::api
