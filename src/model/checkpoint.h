// The record of where a job's checkpoints are.
//
// A checkpoint directory belongs to the job, not to a machine. Each attempt has one directory on each disk that its
// ranks run on, and those directories together are one generation. The server notes a directory before anything can be
// written to it, so it also knows of the files of a worker that was never heard from again.
//
// Working this out from the attempts was rejected. An attempt that is withdrawn leaves no record although it may have
// made a copy, and equal paths on two machines say nothing about their disks.
#pragma once

#include <boost/describe/class.hpp>

#include "base/enums.h"
#include "base/text.h"

namespace berth {

struct CheckpointCopy {
    static constexpr int by_another_job = -1;  // The files are those that `rerun --resume` has given it.

    int id = 0;              // The launch that made the directory.
    int generation = 0;      // The first launch of the latest attempt that had it.
    int written_by = 0;      // The same, unless it never ran or left nothing. It is then the `began_with`.
    int began_with = 0;      // The `written_by` of the files that the attempt began with, if any.
    std::vector<int> ranks;  // These had it, out of `rank_count`.
    int rank_count = 1;

    std::string disk;    // See transfer/checkpoint_layout.h. It is empty if release 1.1.0 made it on a worker.
    std::string worker;  // It is empty for the server's machine.
    std::string pool;
    RawText path;
    std::string
        stash;  // If it is set, this is what a rented worker has handed over, in the server's folder of that name.

    std::vector<int> strays;  // These launches were given up for lost, and may still be writing to it.
    bool is_held = false;     // A stray has not answered when it was told to let go.
    bool is_draft = false;    // It is whole, but may not have been moved to `path` yet.
    bool is_empty = false;
    bool is_missed = false;   // A later attempt had to do without it, so only `rm` removes it.
    bool is_dropped = false;  // Its removal may still be under way, so its path is never used again.
    std::string trouble;      // It could not be read for this reason.

    // The greater is the newer.
    std::pair<int, int> newness() const { return {written_by, generation}; }
};
BOOST_DESCRIBE_STRUCT(CheckpointCopy, (),
                      (id, generation, written_by, began_with, ranks, rank_count, disk, worker, pool, path, stash,
                       strays, is_held, is_draft, is_empty, is_missed, is_dropped, trouble))

// Why a worker could not get a launch's checkpoints ready, if another plan may work.
BOOST_DEFINE_ENUM_CLASS(SnagKind,
                        source_away,        // The worker that has a copy has gone offline.
                        source_unreadable,  // A copy is not all there.
                        directory_held)     // A stray has not let go of the directory that the launch was to have.

struct Snag {
    SnagKind kind = SnagKind::source_away;
    int copy = 0;
};
BOOST_DESCRIBE_STRUCT(Snag, (), (kind, copy))

}  // namespace berth
