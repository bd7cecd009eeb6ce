// What a stream on a worker's link is for. The side that opens it sends one of these as its purpose, and only to a peer
// that is known to understand it. What follows is a conversation from snapshot/contents.h or transfer/files.h.
#pragma once

#include <optional>

#include "base/enums.h"
#include "base/ids.h"
#include "base/units.h"
#include "model/snapshot.h"

namespace berth::api {

// What `berth pull` copies.
BOOST_DEFINE_ENUM_CLASS(FileSet, workspace, checkpoints)

// A rented worker sends the server what a launch has left, since its disk goes with its allocation.
struct Handover {
    LaunchId launch;
    FileSet set = FileSet::workspace;
};
BOOST_DESCRIBE_STRUCT(Handover, (), (launch, set))

struct StreamToServer {
    std::optional<LaunchId> snapshot_for;
    std::optional<Handover> handover;
};
BOOST_DESCRIBE_STRUCT(StreamToServer, (), (snapshot_for, handover))

struct FileOffer {
    FileSet set = FileSet::workspace;
    RawText directory;
};
BOOST_DESCRIBE_STRUCT(FileOffer, (), (set, directory))

// Work on a user's files, which a helper process does with that user's rights.
struct FileTask {
    std::string user;  // empty for the worker's own
    std::optional<Workspace> unpack;
    Bytes cache_size = 0;
    bool reads_login = false;
    std::optional<FileOffer> offer;
    std::optional<RawText> remove_workspace;
};
BOOST_DESCRIBE_STRUCT(FileTask, (), (user, unpack, cache_size, reads_login, offer, remove_workspace))

struct StreamToWorker {
    std::optional<FileTask> files;
};
BOOST_DESCRIBE_STRUCT(StreamToWorker, (), (files))

}  // namespace berth::api
