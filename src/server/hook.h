#pragma once

#include "base/id_set.h"
#include "net/loop.h"
#include "server/core/core.h"

namespace berth::server {

// Runs [server] on_job_end for each job that ends, one at a time, with the job as JSON on its standard input. The calls
// that are due are stored, so a restart makes them, and repeats the one that it has interrupted.
class Hook {
public:
    Hook(net::Loop& loop, core::Core& core) : loop_(loop), core_(core) {}
    void add(const IdRanges& ended);

private:
    void run_next();
    void save();

    net::Loop& loop_;
    core::Core& core_;
    IdSet due_;
    std::optional<JobId> running_;
    bool is_loaded_ = false;
    net::Lifetime lifetime_;
};

}  // namespace berth::server
