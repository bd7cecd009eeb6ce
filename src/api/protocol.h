// What a worker and the server say to each other.
//
// A message is a struct of which one or more members are set; with none it is a heartbeat. A reader ignores members
// that it does not know. A worker declines a launch of another revision, but has to be able to read it. All that a
// running job needs must keep its shape: hello, welcome, stop, time limit, logs, end and receipt. A new value of an
// enum in one of those would kill an older keeper.
//
// Raising `protocol_version` was rejected, since an older server then dismisses the worker, and a rented worker that is
// dismissed kills its jobs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/log_format.h"
#include "api/streams.h"
#include "model/batch.h"
#include "model/reports.h"
#include "model/suspicion.h"
#include "model/use.h"
#include "model/worker.h"

namespace berth::api {

constexpr int protocol_version = 1;
constexpr const char* worker_path = "/v1/worker";

// A launch that a worker knows of, running or ended, until the server acknowledges its end.
struct HeldLaunch {
    LaunchId id;
    Claim claim;
};
BOOST_DESCRIBE_STRUCT(HeldLaunch, (), (id, claim))

// The IP addresses of a link's two ends, as the worker sees them. The server's own worker has none.
struct LinkEnds {
    std::string worker;
    std::string server;
};
BOOST_DESCRIBE_STRUCT(LinkEnds, (), (worker, server))

struct Hello {
    int protocol = 0;
    std::string version;
    WorkerSpec spec;
    std::string spool_id;  // tells a restart of a worker from another worker with its name
    std::string boot_id;
    std::string markers_id;  // changes when its records of this boot's launches have been removed
    std::vector<HeldLaunch> launches;
    std::vector<CardReading> readings;
    std::optional<Duration> time_left;  // until it stops its jobs
    std::optional<Duration> idle_timeout;
    LinkEnds link;
    RawText tested_root;  // It has looked for this directory of the server's, and its spec says what it found.

    bool holds(LaunchId id) const { return std::ranges::count(launches, id, &HeldLaunch::id) > 0; }
    std::string epoch() const { return spool_id + markers_id + "/" + boot_id; }
};
BOOST_DESCRIBE_STRUCT(Hello, (),
                      (protocol, version, spec, spool_id, boot_id, markers_id, launches, readings, time_left,
                       idle_timeout, link, tested_root))

// Sent only for a job that lasts more than a moment; `Ended` repeats it.
struct Started {
    LaunchId id;
    int pid = 0;
    std::string commit;
    Strings changed_files;
    RawText own_checkpoints;
    std::optional<int> port;
    bool is_in_background = false;  // It is sent again when this becomes true.
    std::string awaited;            // With no pid, it tells of a launch that is still getting ready.
};
BOOST_DESCRIBE_STRUCT(Started, (), (id, pid, commit, changed_files, own_checkpoints, port, is_in_background, awaited))

struct Ended {
    LaunchId id;
    Outcome outcome;
    std::string commit;  // A keeper of release 1.0.0 gives this in place of `start`.
    std::optional<Started> start;
    std::string results;  // as in NewResults
    Reports history;      // It is whole, since earlier messages may have been lost.
    std::optional<Standing> standing;
};
BOOST_DESCRIBE_STRUCT(Ended, (), (id, outcome, commit, start, results, history, standing))

// All that a running job has in $BERTH_RESULTS now.
struct NewResults {
    LaunchId id;
    std::string json;
    Reports history;  // It has only the reports that are new.
    std::optional<Standing> standing;
};
BOOST_DESCRIBE_STRUCT(NewResults, (), (id, json, history, standing))

// A piece of a job's standard input. Sending one again is harmless, since it says where it belongs.
struct InputPiece {
    LaunchId id;
    Bytes offset = 0;
    RawText bytes;
    bool is_last = false;
};
BOOST_DESCRIBE_STRUCT(InputPiece, (), (id, offset, bytes, is_last))

constexpr Bytes largest_input_piece = 256 * kibibyte;

// How much of its input has reached a job.
struct InputProgress {
    Bytes taken = 0;
    bool closed = false;  // it takes no more: it has had the last piece, has closed its end, or has ended
};
BOOST_DESCRIBE_STRUCT(InputProgress, (), (taken, closed))

struct InputTaken {
    LaunchId id;
    InputProgress progress;
};
BOOST_DESCRIBE_STRUCT(InputTaken, (), (id, progress))

struct LogPosition {
    LaunchId id;
    Stream stream = Stream::out;
    Bytes offset = 0;
};
BOOST_DESCRIBE_STRUCT(LogPosition, (), (id, stream, offset))

// Samples, which placement does not go by. One that is lost is not sent again.
struct UseReport {
    std::optional<std::vector<CardUse>> cards;
    std::vector<JobUse> jobs;
};
BOOST_DESCRIBE_STRUCT(UseReport, (), (cards, jobs))

struct ToServer {
    std::optional<Hello> hello;
    std::optional<LaunchId> ready;  // It has its files, and waits for the word to start.
    std::string image_digest;       // With this, it has only resolved its image, and waits for the word to go on.
    std::optional<Started> started;
    std::optional<LaunchId> vacated;       // it has ended, but `ended` waits until the server has its log and files
    std::optional<Outcome> outcome_ahead;  // may come with that
    bool vacated_by_failure = false;       // likewise
    std::optional<Ended> ended;
    std::optional<CardReport> cards;
    std::optional<ProbeResult> probed;
    std::optional<UseReport> use;
    std::optional<NewResults> results;
    std::optional<Readiness> readiness;  // Each probe is told, so one that is lost is not sent again.
    std::optional<InputTaken> input_taken;
    std::optional<LogPosition> log;      // where `bytes` go
    std::optional<std::string> leaving;  // why it takes no more jobs
    std::string bytes;                   // follows the JSON on the wire
};
BOOST_DESCRIBE_STRUCT(ToServer, (),
                      (hello, ready, started, vacated, outcome_ahead, vacated_by_failure, ended, cards, use, results,
                       input_taken, log, leaving, probed, image_digest, readiness))

struct Welcome {
    Duration heartbeat{};
    std::vector<LogPosition> logs;  // how much of each the server has
};
BOOST_DESCRIBE_STRUCT(Welcome, (), (heartbeat, logs))

struct OutputCopy {
    RawText path;
    RawText directory;  // that a relative path starts from, if the worker has it; otherwise the job's
    bool appends = false;
};
BOOST_DESCRIBE_STRUCT(OutputCopy, (), (path, directory, appends))

// Where the parts of a job with --nodes find each other.
struct Gang {
    int rank = 0;
    Strings addresses;  // by rank
    int port = 0;       // on which rank 0 listens, if there are others
};
BOOST_DESCRIBE_STRUCT(Gang, (), (rank, addresses, port))

// An image as one runtime has it on one worker.
struct LocalImage {
    ContainerRuntime runtime = ContainerRuntime::podman;
    RawText program;  // This is the runtime's.
    std::string id;   // For Apptainer it is a path.
    std::string digest;
    Strings entry_point;
    Strings command;
    std::string preload;               // It is the image's LD_PRELOAD.
    std::vector<RawText> environment;  // It is for the runtime's own command.
};
BOOST_DESCRIBE_STRUCT(LocalImage, (), (runtime, program, id, digest, entry_point, command, preload, environment))

// What a worker has made or found out while it got ready for a launch.
struct Prepared {
    std::optional<LocalImage> image;
    RawText scratch;  // This directory is the container's, until the launch has ended.
    RawText setup_output;
};
BOOST_DESCRIBE_STRUCT(Prepared, (), (image, scratch, setup_output))

// Its command is filled in. If it has `shell`, the last word of that is the line.
struct Launch : ProcessSpec {
    int revision = 0;
    LaunchId id;
    int attempt = 1;
    int64_t index = 0;
    Context context;
    Claim claim;
    std::optional<Duration> time;
    Duration grace{};
    Bytes max_log = 0;
    bool takes_input = false;
    bool sized_by_use = false;  // --vram auto, which must see what the job needs rather than what it would grab
    std::string user;           // empty if the job runs as the worker's own user
    std::string submit_host;
    bool in_git_checkout = false;
    CheckpointPlan checkpoints;
    JobId batch = 0;
    std::optional<Workspace> workspace;  // `cwd` is in it
    std::optional<ParentDirectory> parent_dir;
    std::optional<ParentDirectories> parent_dirs;
    std::vector<ParentWorkspace> parent_workspaces;
    bool has_own_parent = false;  // The other jobs of its batch inherit from other workspaces.
    std::optional<OutputCopy> output;
    std::optional<Gang> gang;
    JobId slurm_id = 0;
    bool is_attended = false;    // A `berth run` reads its log.
    bool has_old_rules = false;  // See Batch::has_old_shell_rules.
    std::string image_digest;
    Strings varying;  // These variables of --env differ between the jobs of its batch.
    std::optional<PruneRule> prune;
    std::optional<Standing> standing;  // The count of its reports goes on from this.
    std::optional<ServiceSpec> service;
    Prepared prepared;  // The server leaves it empty.

    int rank() const { return gang ? gang->rank : 0; }
};
BOOST_DESCRIBE_STRUCT(Launch, (ProcessSpec),
                      (revision, id, attempt, index, context, claim, time, grace, max_log, takes_input, sized_by_use,
                       user, submit_host, in_git_checkout, checkpoints, batch, workspace, parent_dir, parent_workspaces,
                       has_own_parent, output, gang, slurm_id, is_attended, has_old_rules, image_digest, varying,
                       prepared, parent_dirs, prune, standing, service))

struct Stop {
    LaunchId id;
    StopCause cause = StopCause::cancel;
};
BOOST_DESCRIBE_STRUCT(Stop, (), (id, cause))

// It takes the place of the one that a launch was given.
struct TimeLimit {
    LaunchId id;
    std::optional<Duration> time;
};
BOOST_DESCRIBE_STRUCT(TimeLimit, (), (id, time))

// A launch's end is on disk.
struct Receipt {
    LaunchId id;
    bool job_has_ended = false;  // so no other attempt is using its checkpoint directory
};
BOOST_DESCRIBE_STRUCT(Receipt, (), (id, job_has_ended))

// The worker is to exit.
struct Dismissal {
    std::string reason;
    bool is_error = false;
};
BOOST_DESCRIBE_STRUCT(Dismissal, (), (reason, is_error))

struct ToWorker {
    std::optional<Welcome> welcome;
    std::optional<Launch> launch;
    std::optional<Stop> stop;
    std::optional<Receipt> receipt;
    std::optional<InputPiece> input;
    std::optional<bool> log_stored;
    std::optional<bool> cards_wanted;  // false while it is drained or switched off, so that it lets go of the driver
    std::optional<Dismissal> dismissal;
    std::optional<TimeLimit> time_limit;
    bool log_waits_for_reader = false;    // This says why a piece was not stored, and that it will be.
    std::optional<LogPosition> log_read;  // The job's own `berth run` has come this far.
    std::optional<RawText> test_root;     // The worker is to look for this directory, and then say hello again.
    std::optional<LaunchId> start;        // Every part of its attempt is ready.
    std::string image_digest;             // With this, `start` answers only the message that has told of that digest.
    std::optional<std::string> probe;     // It is the UUID of a card.
};
BOOST_DESCRIBE_STRUCT(ToWorker, (),
                      (welcome, launch, stop, receipt, input, log_stored, cards_wanted, dismissal, time_limit,
                       log_waits_for_reader, log_read, test_root, start, probe, image_digest))

std::string encode(const ToServer& message);
std::string encode(const ToWorker& message);

// Throws a usage error if it is malformed, out of range, or from another version of the protocol.
ToServer decode_to_server(std::string_view wire);
ToWorker decode_to_worker(std::string_view wire);

}  // namespace berth::api
