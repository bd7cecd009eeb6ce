#pragma once

#include "core/core.h"
#include "net/loop.h"
#include "server/log_files.h"

namespace berth::server {

// Has the largest logs cut when the disk is nearly full, so that the others need not be. A log that is being written
// looks after itself (api/log_cut.h), so this is for those that have stopped growing.
class LogGuard {
public:
    LogGuard(net::Loop& loop, core::Core& core, LogFiles logs)
        : loop_(loop), core_(core), logs_(std::move(logs)), timer_(loop) {}

    // Call it after each commit. It goes on looking for as long as jobs run or the disk is full.
    void keep_watch();

private:
    void look();

    net::Loop& loop_;
    core::Core& core_;
    LogFiles logs_;
    net::Timer timer_;
    bool is_watching_ = false;
    net::Lifetime lifetime_;
};

}  // namespace berth::server
