// A job's state, as the store has it.
//
// A `Job` may stand for a run: consecutive jobs of one batch that are all alike. That is why a million waiting jobs
// cost no more than one, and why most rules take `jobs`. A job that starts leaves its run, and from then on has
// attempts, each with a part on each of its workers. A Job is a value: a rule copies it, changes the copy and hands
// both to JobTable::update(), which can then keep every index in step.
#pragma once

#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "base/enums.h"
#include "base/history.h"
#include "model/checkpoint.h"
#include "model/note.h"
#include "model/pruning.h"
#include "model/reason.h"
#include "model/request.h"
#include "model/use.h"

namespace berth {

BOOST_DEFINE_ENUM_CLASS(JobState, held, queued, running, succeeded, failed, cancelled)
BOOST_DEFINE_ENUM_CLASS(EndReason, exit, signal, timeout, vram_exceeded, launch_error, lost, dependency, rejected,
                        expired, user, mem_exceeded, idle, pruned, unneeded)

template <>
inline constexpr bool gains_values<EndReason> = true;

// Why berth ends an attempt.
BOOST_DEFINE_ENUM_CLASS(StopCause, cancel, timeout, vram_exceeded, vram_outgrown, preempted, superseded, allocation_end,
                        shutdown, mem_exceeded, idle, other_rank, requeue, unwanted)

// A keeper only repeats the cause in its outcome, and one of release 1.0.0 fails on a cause that it does not know. So
// the later ones that it could be sent travel as `timeout`, and the server keeps the true one.
StopCause as_told_to_workers(StopCause cause);

// `refused` and `withdrawn` launches never ran. An attempt that has only such is dropped.
BOOST_DEFINE_ENUM_CLASS(Ending, exited, signalled, launch_error, lost, refused, withdrawn)

struct Outcome {
    Ending ending = Ending::lost;
    std::optional<int> exit_code;      // as a shell gives it: 128+N for a signal, 126 or 127 for a failed launch
    std::optional<StopCause> stopped;  // set only if the job still ran when the stop reached it
    std::optional<Reason> refusal;
    std::string detail;
    std::optional<Time> at;
    bool outlasted_grace = false;          // so it was sent SIGKILL
    bool out_of_memory = false;            // it is known to have been killed for lack of host memory
    std::optional<Bytes> peak_with_cache;  // then, the most that it had held
    std::vector<JobNote> notes;
    std::string last_line;                 // the one in its log that best says why it did not succeed
    std::optional<bool> left_checkpoints;  // It is unknown unless its keeper has seen it end.
    Duration lingered{};                   // from the end of its first process to that of its last
    Bytes log_size = 0;                    // The server has all of its log once it has this much.
    bool has_lost_output = false;          // Some never reached its log.
    std::optional<Snag> snag;              // It is why a launch was withdrawn, if that was for its checkpoints.
    // The server adds these two.
    bool has_left_its_clients = false;    // It is a service, so not even exit code 0 is a success.
    bool has_lacked_its_service = false;  // So its failure says nothing about it, or about its worker.
};
BOOST_DESCRIBE_STRUCT(Outcome, (),
                      (ending, exit_code, stopped, refusal, detail, at, outlasted_grace, out_of_memory, peak_with_cache,
                       notes, last_line, left_checkpoints, lingered, log_size, has_lost_output, snag,
                       has_left_its_clients, has_lacked_its_service))

// The most that an attempt has used of a card that it was not given.
struct StrayUse {
    int card = 0;
    Bytes vram = 0;
};
BOOST_DESCRIBE_STRUCT(StrayUse, (), (card, vram))

// What an attempt runs on one worker.
struct AttemptPart {
    int launch = 0;
    std::string worker;
    std::string pool;   // if that was a rented one
    std::string epoch;  // the worker's boot and spool: within one, a launch with no marker never ran

    Claim claim;
    Time started_at;
    std::optional<int> pid;
    std::string commit;
    Strings changed_files;             // those that its command names, and that were not as they were submitted
    RawText workspace;                 // its path on the worker, if the job has a snapshot
    bool has_local_workspace = false;  // that is on the server's machine
    RawText own_checkpoints;           // its checkpoint directory, unless that is the usual one on the server's disk
    std::string disk;                  // the one that this directory is on
    bool is_ready = false;             // Its worker has its files, and waits for the other parts.
    std::optional<Bytes> peak_vram;
    std::string overuse;  // the figures, once it has used more than its claim
    std::vector<StrayUse> strays;
    IdRanges has_crowded_out;       // These jobs ran out of memory beside it, while it was over its claim.
    std::optional<UseSummary> use;  // while it runs, its meter has a later one
    Bytes log_cut = 0;              // what the server has cut from its copy of the log
    std::optional<StopCause> stopping;
    bool vacated = false;  // its processes are gone and its room is free, but its log is still on its way
    std::optional<Outcome> provisional_outcome;  // It is sent before its files are uploaded.
    std::optional<Outcome> outcome;
    std::optional<int> port;
    std::string allocation;  // these two as in WorkerSpec
    std::string node;
    bool has_new_time_limit = false;  // since its launch
    std::string address;              // with --nodes, where the other parts reach it
    bool is_in_background = false;    // Its script has exited, and what that started still runs.
    std::string awaited;              // Before it has started, it is the slow step of getting ready that is under way.
    int edition = 0;                  // It is that of the code in its workspace.

    bool has_yet_to_start() const { return !pid && !vacated && !outcome; }
};
BOOST_DESCRIBE_STRUCT(AttemptPart, (),
                      (launch, worker, pool, epoch, claim, started_at, pid, commit, changed_files, workspace,
                       has_local_workspace, own_checkpoints, peak_vram, overuse, strays, use, log_cut, stopping,
                       vacated, provisional_outcome, outcome, port, allocation, node, has_new_time_limit, address,
                       is_in_background, disk, is_ready, has_crowded_out, awaited, edition))

// One run of a job, with a part on each of its workers.
struct Attempt {
    std::vector<AttemptPart> parts;  // They are in the order of their ranks, and their launch numbers are consecutive.
    int deciding_rank = 0;           // of the part that failed first, if any has
    int resumes_from = 0;            // The generation of checkpoints that it begins with, if any.
    bool is_getting_ready = false;   // No part may start yet. See server/core/jobs/files/checkpoints.h.
    std::string missed;              // It says why it had to do without newer checkpoints.
    Strings result_keys;             // It has written these. They are noted only for the latest of several attempts.
    std::optional<Duration> preparation;  // If getting ready was slow, its time limit began to count this much later.
    int service_launch = 0;               // A client has been told the address of this launch of its service.
    std::string service_address;

    int size() const { return static_cast<int>(parts.size()); }
    AttemptPart& part(int rank) { return parts.at(static_cast<size_t>(rank)); }
    const AttemptPart& part(int rank) const { return parts.at(static_cast<size_t>(rank)); }
    int first_launch() const { return part(0).launch; }
    Time started_at() const { return part(0).started_at; }
    int rank_of(const AttemptPart& one) const { return one.launch - first_launch(); }
    bool has_launch(int number) const { return number >= first_launch() && number - first_launch() < size(); }

    // Its outcome is that of the whole attempt.
    const AttemptPart& deciding_part() const { return part(deciding_rank); }
    // None while any part runs.
    std::optional<Time> ended_at() const;
    bool is_stopping() const;
};
BOOST_DESCRIBE_STRUCT(Attempt, (),
                      (parts, deciding_rank, resumes_from, is_getting_ready, missed, result_keys, preparation,
                       service_launch, service_address))

using Attempts = History<Attempt>;

// How much of the place where a job has failed it can do without.
BOOST_DEFINE_ENUM_CLASS(Avoided, nothing, cards, worker)

struct PendingApproval {
    std::string rule;
    Time expires_at;
};
BOOST_DESCRIBE_STRUCT(PendingApproval, (), (rule, expires_at))

// It is there if somebody other than the owner holds a job, or has given a reason or a lock.
struct HoldNote {
    std::string by;
    std::string reason;
    bool is_locked = false;  // Only an admin may release it.

    bool operator==(const HoldNote&) const = default;
};
BOOST_DESCRIBE_STRUCT(HoldNote, (), (by, reason, is_locked))

struct JobEnd {
    EndReason reason = EndReason::exit;
    Time at;
    std::string detail;
    std::optional<JobId> first_failure;  // where a chain of failed dependencies began
    bool is_no_failure = false;          // berth has cancelled it as it was asked to, as by --prune.
};
BOOST_DESCRIBE_STRUCT(JobEnd, (), (reason, at, detail, first_failure, is_no_failure))

// The state of one job, or of consecutive jobs of a batch that are all alike. A million queued jobs are one Job.
struct Job {
    IdRange ids;  // these three are columns of their own in the database
    JobId batch = 0;
    JobState state = JobState::queued;

    Time queued_at;
    bool on_hold = false;
    std::optional<PendingApproval> approval;
    bool approved = false;
    bool awaits_dependencies = false;
    std::optional<Request> request;  // replaces the batch's
    int launches = 0;
    Attempts attempts;
    bool has_attempts_apart = false;  // The store sets it when it keeps all but the last in rows of their own.
    int retries_used = 0;
    bool cut_off_before = false;  // an allocation's end requeues a job only once
    bool cancel_requested = false;
    std::optional<Avoided> avoids;                  // of its last attempt
    std::optional<Time> avoid_failed_worker_until;  // It would rather wait than go there.
    std::optional<JobEnd> end;
    std::optional<Time> not_before;     // It is from --begin.
    bool is_held_for_failures = false;  // by --max-failures
    int slices_used = 0;
    bool has_results = false;
    bool exempt_from_retention = false;  // It is from `berth keep`.
    bool requeue_requested = false;      // so it is queued again, however its attempt ends
    std::string rejection;               // the latest, for whoever is asked to approve it after a retry
    std::string cancel_cause;            // It says who has cancelled it and why, unless that was its owner.
    std::vector<CheckpointCopy> copies;
    bool awaits_checkpoints = false;    // The worker that has its newest ones is offline.
    std::vector<JobId> crowded_out_by;  // It has an entry for each attempt that ended so.
    std::optional<HoldNote> hold_note;
    std::optional<Duration> time_run;       // This is in the stopped attempts that the next one resumes from.
    std::optional<EndReason> cancelled_as;  // It takes the place of `user`, if berth itself has asked for the cancel.
    std::optional<Standing> standing;
    bool is_exempt_from_pruning = false;
    int edition = 0;  // See Batch::edition().
    // See server/core/jobs/waiting/services.h for these.
    bool awaits_service = false;
    std::string tied_to_worker;  // Its service can be reached only from there.
    int outages = 0;             // So many of its attempts have lacked their service.
    bool has_been_needed = false;
    std::optional<IdRange> makes_way_for;

    JobId id() const { return ids.first; }
    bool is_locked() const { return hold_note && hold_note->is_locked; }
    // Only such a job is known to the scheduler.
    bool is_in_line() const {
        return state == JobState::queued && !awaits_dependencies && !not_before && !awaits_checkpoints &&
               !awaits_service && !makes_way_for;
    }
    LaunchId launch_of(const AttemptPart& part) const { return {id(), part.launch}; }

    // Null if the launch is none of its attempts'.
    const AttemptPart* find_part(LaunchId launch) const;
    // The launch must be one of them.
    AttemptPart& part(LaunchId launch);
    const AttemptPart& part(LaunchId launch) const;
};
BOOST_DESCRIBE_STRUCT(Job, (),
                      (queued_at, on_hold, approval, approved, awaits_dependencies, request, launches, attempts,
                       has_attempts_apart, retries_used, cut_off_before, cancel_requested, avoids,
                       avoid_failed_worker_until, end, not_before, is_held_for_failures, slices_used, has_results,
                       exempt_from_retention, requeue_requested, rejection, cancel_cause, copies, awaits_checkpoints,
                       crowded_out_by, hold_note, time_run, cancelled_as, standing, is_exempt_from_pruning, edition,
                       awaits_service, tied_to_worker, outages, has_been_needed, makes_way_for))

// A job that has lasted this long has shown that it works where it runs.
constexpr Duration proving_time = 1min;

// Background work is stopped once it has used no card and hardly any CPU for this long.
constexpr Duration patience_with_background = 10min;

// The same job with all of its second chances, and no approval, as when it is queued again after its end.
Job afresh(Job job);

// False if the launch was refused or withdrawn.
bool has_run(const Outcome& outcome);

// It ended by itself, and well.
bool has_succeeded(const Outcome& outcome);

// It ended by itself, and not well.
bool has_failed(const AttemptPart& part);

// It failed so soon that its cards or its worker may be to blame.
bool has_failed_quickly(const AttemptPart& part);

// Its last line says so.
bool ran_out_of_gpu_memory(const Outcome& outcome);

bool has_ended(JobState state);

// The one table of state changes.
bool is_legal_change(JobState from, JobState to);

}  // namespace berth
