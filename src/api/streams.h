// What a stream on a worker's link is for. The side that opens it sends one of these as its purpose, and only to a peer
// that is known to understand it. What follows is a conversation from snapshot/contents.h, transfer/files.h or
// transfer/bridge.h.
#pragma once

#include <optional>

#include "api/requests.h"
#include "base/enums.h"
#include "base/ids.h"
#include "base/units.h"
#include "model/checkpoint.h"
#include "model/snapshot.h"
#include "transfer/gathering.h"

namespace berth::api {

// What `berth pull` copies.
BOOST_DEFINE_ENUM_CLASS(FileSet, workspace, checkpoints)

// The folders in which the server keeps what a rented worker has handed over.
inline std::string stash_of_workspace(const std::string& worker, int edition) {
    return (edition == 0 ? "workspace-" : "workspace." + std::to_string(edition) + '-') + worker;
}
inline std::string stash_of_checkpoints(LaunchId launch) {
    return "checkpoints." + std::to_string(launch.number);
}

// A workspace in which the jobs before a snapshot job have run.
struct ParentWorkspace {
    IdRange jobs;
    JobId batch = 0;
    std::string worker;  // It is empty for the server's machine.
    std::string snapshot;
    Time used_until;  // The latest job of that batch has ended there then.
    int edition = 0;

    // It changes whenever the files there may have.
    std::string version() const {
        return fmt::format("{}.{} {} {}", batch, edition, worker, used_until.time_since_epoch().count());
    }
};
BOOST_DESCRIBE_STRUCT(ParentWorkspace, (), (jobs, batch, worker, snapshot, used_until, edition))

struct Heir {
    Workspace workspace;
    std::vector<ParentWorkspace> parents;
};
BOOST_DESCRIBE_STRUCT(Heir, (), (workspace, parents))

// What {parent_dir} stands for. Unless the worker can use the parent's own directory, it makes one from the sources.
struct ParentDirectory {
    RawText directory;
    int generation = 0;
    std::vector<transfer::RanksCopy> sources;
    JobId job = 0;
};
BOOST_DESCRIBE_STRUCT(ParentDirectory, (), (directory, generation, sources, job))

// What {parent_dirs} stands for. The worker makes that directory, with a folder for each parent.
struct ParentDirectories {
    RawText directory;
    std::vector<ParentDirectory> parents;
};
BOOST_DESCRIBE_STRUCT(ParentDirectories, (), (directory, parents))

// How a launch comes by its checkpoint directory. See server/core/jobs/files/checkpoints.h.
struct CheckpointPlan {
    RawText directory;
    int copy = 0;
    bool hands_over = false;  // It is on a rented worker's own disk.

    // First, these launches have to let go of the copy that is in the directory now.
    std::vector<int> strays;
    int replaced = 0;

    // Then the worker makes a draft for these ranks, from the copies of that generation.
    bool gathers = false;
    std::vector<int> ranks;
    int generation = 0;
    std::vector<transfer::RanksCopy> sources;
    JobId origin = 0;  // For `rerun --resume`, they are this job's and not its own.

    // Then it says that it is ready and waits for the word to start, and last moves a draft into place.
    bool awaits_start = false;
    bool installs = false;
};
BOOST_DESCRIBE_STRUCT(CheckpointPlan, (),
                      (directory, copy, hands_over, strays, replaced, gathers, ranks, generation, sources, awaits_start,
                       installs, origin))

BOOST_DEFINE_ENUM_CLASS(Download, snapshot, checkpoints, parent_workspace)

// The launch must be one that runs on that worker.
struct StreamToServer {
    LaunchId launch;
    std::optional<Download> download;
    std::optional<FileSet> handover;  // a rented worker sends what the launch has left, since its disk goes with it
    int copy = 0;                     // These two name a copy of the job's checkpoints, or of those of `other_job`.
    int generation = 0;
    std::optional<ParentWorkspace> workspace;
    JobId other_job = 0;
};
BOOST_DESCRIBE_STRUCT(StreamToServer, (), (launch, download, handover, copy, generation, workspace, other_job))

struct FileOffer {
    FileSet set = FileSet::workspace;
    RawText directory;
    int copy = 0;  // These three are for checkpoints. The strays are fenced off first.
    std::string disk;
    std::vector<int> strays;
};
BOOST_DESCRIBE_STRUCT(FileOffer, (), (set, directory, copy, disk, strays))

// Work on a user's files, which a helper process does with that user's rights.
struct FileTask {
    std::string user;       // empty for the worker's own
    RawText own_directory;  // it is first made, for that user alone
    std::optional<Workspace> unpack;
    Bytes cache_size = 0;
    bool reads_login = false;
    std::optional<FileOffer> offer;
    std::optional<RawText> remove_workspace;
    std::optional<RawText> remove_directory;
    std::string on_disk;  // That directory is removed only if it is on this disk.
    std::optional<Heir> heir;
    std::optional<ParentDirectory> parent_dir;
    std::optional<ParentDirectories> parent_dirs;
    std::optional<CheckpointPlan> checkpoints;
    std::optional<CheckpointPlan> install;
};
BOOST_DESCRIBE_STRUCT(FileTask, (),
                      (user, own_directory, unpack, cache_size, reads_login, offer, remove_workspace, remove_directory,
                       on_disk, heir, parent_dir, parent_dirs, checkpoints, install))

// A way into a running launch: a command to run in it, a port to connect to, or else its own terminal.
struct Visit {
    LaunchId launch;
    std::optional<ExecRequest> exec;
    std::optional<int> port;  // 0 is its $BERTH_PORT

    bool is_for_terminal() const { return !exec && !port; }
};
BOOST_DESCRIBE_STRUCT(Visit, (), (launch, exec, port))

struct StreamToWorker {
    std::optional<FileTask> files;
    std::optional<Visit> visit;
};
BOOST_DESCRIBE_STRUCT(StreamToWorker, (), (files, visit))

}  // namespace berth::api
