#pragma once

#include <vector>

#include "api/protocol.h"
#include "net/loop.h"
#include "os/fd.h"

namespace berth::worker {

// Where each job's BERTH_CHECKPOINT_DIR is, and what becomes of one that stays empty.
class Checkpoints {
public:
    // `fallback` serves where the server's directory for them does not exist.
    Checkpoints(net::Loop& loop, os::Path fallback, const std::string& spool_id);
    Checkpoints(const Checkpoints&) = delete;
    Checkpoints& operator=(const Checkpoints&) = delete;
    ~Checkpoints();

    // The keeper makes the directory if it is not there.
    os::Path directory_for(const api::Launch& launch);
    // Takes away an ended job's directory if it is empty.
    void release(const os::Path& directory);

private:
    void drop_spares();

    os::Path fallback_;
    std::string spare_name_;
    // Making and removing a directory costs a short job a tenth of its time, so they are passed on by renaming.
    std::vector<os::Path> spares_;
    bool serves_one_user_ = false;  // another user's directory is never passed on: they may still have it open
    net::Timer expiry_;
};

}  // namespace berth::worker
