// The bodies that clients send under /v1.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/resources.h"
#include "model/sampling.h"

namespace berth::api {

struct PruneRequest {
    std::optional<std::string> prune;  // It is KEY, KEY:max or `none`.
    std::optional<int64_t> prune_after;

    std::optional<PruneRule> prune_rule() const { return parse_prune_rule(prune.value_or(""), prune_after); }
};
BOOST_DESCRIBE_STRUCT(PruneRequest, (), (prune, prune_after))

// Its snapshot is one that the server has been sent.
struct Submission : JobSpec, SweepRequest, PruneRequest {
    std::optional<RawText> lines;  // In place of `command`, it has one shell command a line.
    bool no_snapshot = false;      // whatever [defaults] say
    bool can_snapshot = false;     // if [defaults] ask for one, the client wants to be told, and will make it
    Context context;
    Resources resources;
    std::string after;
    std::string after_any;
    Strings after_failure;
    std::string after_start;
    bool hold = false;
    bool now = false;
    bool dry_run = false;
    bool refuse_unschedulable = false;
    bool no_requeue = false;   // Neither [defaults] nor a downtime may then have it stopped and run again.
    bool input = false;        // the client passes the job its standard input
    bool cwd_missing = false;  // on the submitter's machine
    std::string host;
    std::string key;  // a repeat with the same key gets the same ids
    std::string after_each;
    std::optional<std::string> ready;
    std::optional<std::string> linger;
    std::string needs;
    std::string begin;  // a time as in replies, or + and a duration
    // These five have defaults in the config, which an empty value or 0 turns down.
    std::optional<RawText> output;
    std::optional<RawText> on_end;
    std::optional<RawText> on_fail;
    std::optional<RawText> notify;
    std::optional<int> max_failures;
    // It is set if nobody will read the answer's warnings, and has the client's own. All of them become a note.
    std::optional<Strings> unseen_warnings;
    std::string session;   // The caller's, for `last`.
    bool attends = false;  // The client will keep POST /v1/jobs/ID/attend open for as long as it lives.
};
BOOST_DESCRIBE_STRUCT(Submission, (JobSpec, SweepRequest, PruneRequest),
                      (lines, no_snapshot, can_snapshot, context, resources, after, after_any, hold, now, dry_run,
                       refuse_unschedulable, input, cwd_missing, host, key, after_each, begin, output, on_end, on_fail,
                       notify, max_failures, session, attends, no_requeue, ready, linger, needs, after_failure,
                       after_start, unseen_warnings))

BOOST_DEFINE_ENUM_CLASS(JobAction, cancel, hold, release, retry, edit, approve, reject, rm, keep, unkeep, requeue)

inline const char* past_tense(JobAction action) {
    constexpr std::array words{"cancelled", "held",           "released",          "queued again",
                               "edited",    "approved",       "rejected",          "removed",
                               "kept",      "no longer kept", "being queued again"};
    static_assert(words.size() == boost::mp11::mp_size<boost::describe::describe_enumerators<JobAction>>());
    return words.at(static_cast<size_t>(action));
}

struct JobChange {
    std::string ids;                  // or "mine": all of the caller's
    std::string reason;               // for reject, cancel and hold
    Resources resources;              // for edit and retry; for approve, the longer time of a running job
    std::optional<std::string> name;  // for edit
    std::optional<int> max_running;   // likewise; 0 is no limit
    bool dependants = false;          // for retry
    std::optional<Duration> older;    // for rm: only those that ended longer ago
    // These two keep an action to the jobs as the caller saw them.
    std::vector<JobState> states;       // only those that are in one of these
    std::optional<int64_t> seen_event;  // only those with no later event
    bool lock = false;                  // for hold
    bool dry_run = false;               // for cancel, retry and rm
    std::optional<Edition> code;        // for retry; the server has been sent its snapshot
};
BOOST_DESCRIBE_STRUCT(JobChange, (),
                      (ids, reason, resources, name, max_running, dependants, older, states, seen_event, lock, dry_run,
                       code))

// What it changes holds for the jobs in `ids`, and not for their dependants.
struct RerunRequest : SweepRequest, PruneRequest {
    std::string ids;
    Resources resources;                 // on top of what each job asked for
    std::string key;                     // a repeat with the same key gets the same ids
    std::map<std::string, RawText> set;  // sweep values
    std::vector<RawText> arguments;      // to append to the command
    std::optional<std::string> name;
    std::string session;
    bool dry_run = false;
    bool dependants = false;
    bool resume = false;
    std::optional<Edition> code;  // The server has been sent its snapshot. Dependants get it too.
};
BOOST_DESCRIBE_STRUCT(RerunRequest, (SweepRequest, PruneRequest),
                      (ids, resources, key, set, arguments, name, session, dry_run, dependants, resume, code))

struct ExecRequest {
    std::vector<RawText> command;
    std::optional<std::string> terminal;  // the value of TERM, if it is to have one
};
BOOST_DESCRIBE_STRUCT(ExecRequest, (), (command, terminal))

BOOST_DEFINE_ENUM_CLASS(WorkerAction, set, drain, resume, forget)

struct WorkerChange {
    std::optional<bool> gpu;
    std::string reason;  // These four are for drain.
    std::string at;      // It is a time as in replies, or + and a duration.
    std::optional<Duration> duration;
    bool requeue = false;
};
BOOST_DESCRIBE_STRUCT(WorkerChange, (), (gpu, reason, at, duration, requeue))

BOOST_DEFINE_ENUM_CLASS(Role, client, worker)

struct TokenRequest {
    Role role = Role::client;
    std::string name;
    std::string user;  // whom a client's token acts as; the one user whose jobs a worker's token may take
    bool read_only = false;
    bool everyone = false;  // A worker's token for a shared server needs either this or `user`.
};
BOOST_DESCRIBE_STRUCT(TokenRequest, (), (role, name, user, read_only, everyone))

struct Reloaded {
    Strings warnings;
};
BOOST_DESCRIBE_STRUCT(Reloaded, (), (warnings))

struct BackupRequest {
    RawText file;
};
BOOST_DESCRIBE_STRUCT(BackupRequest, (), (file))

struct StopRequest {
    bool kill = false;
};
BOOST_DESCRIBE_STRUCT(StopRequest, (), (kill))

}  // namespace berth::api
