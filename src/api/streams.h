// What a stream on a worker's link is for. The side that opens it sends one of these as its purpose, and only to a peer
// that is known to understand it. What follows is a conversation from snapshot/contents.h, transfer/files.h or
// transfer/bridge.h.
#pragma once

#include <optional>

#include "api/requests.h"
#include "base/enums.h"
#include "base/ids.h"
#include "base/units.h"
#include "model/snapshot.h"

namespace berth::api {

// What `berth pull` copies.
BOOST_DEFINE_ENUM_CLASS(FileSet, workspace, checkpoints)

BOOST_DEFINE_ENUM_CLASS(Download, snapshot, parent, earlier_slice)

// The launch must be one that runs on that worker.
struct StreamToServer {
    LaunchId launch;
    std::optional<Download> download;
    std::optional<FileSet> handover;  // a rented worker sends what the launch has left, since its disk goes with it
};
BOOST_DESCRIBE_STRUCT(StreamToServer, (), (launch, download, handover))

struct Fetch {
    RawText directory;
};
BOOST_DESCRIBE_STRUCT(Fetch, (), (directory))

struct FileOffer {
    FileSet set = FileSet::workspace;
    RawText directory;
};
BOOST_DESCRIBE_STRUCT(FileOffer, (), (set, directory))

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
    std::optional<Fetch> fetch;
};
BOOST_DESCRIBE_STRUCT(FileTask, (),
                      (user, own_directory, unpack, cache_size, reads_login, offer, remove_workspace, remove_directory,
                       fetch))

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
