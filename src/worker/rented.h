#pragma once

#include "model/pool.h"
#include "net/credentials.h"

namespace berth::worker {

// What the script in pool/site.cpp tells the worker that it becomes.
struct RentedStart {
    PoolSettings pool;
    std::string number;
    net::Invitation invitation;
    os::Path scratch;
    Time started_at;
};

// Works out what the allocation has and when it ends, and serves until then. Returns the exit code.
int serve_as_rented_worker(const RentedStart& start);

}  // namespace berth::worker
