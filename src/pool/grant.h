#pragma once

#include "model/pool.h"
#include "os/environment.h"

namespace berth::pool {

// What an allocation really has, where its backend says. That may be more than the pool asked for.
struct Grant {
    std::optional<Millicpus> millicpus;
    std::optional<Bytes> mem;
    std::optional<Time> ends_at;
    bool has_cards = true;
};

// For a rented worker, from the environment that it was started in.
Grant own_grant(const PoolSettings& pool, const os::Environment& environment);

}  // namespace berth::pool
