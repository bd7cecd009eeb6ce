#pragma once

#include <optional>

#include "net/channel.h"
#include "worker/worker.h"

namespace berth::worker {

// The terms of a worker inside an allocation, whose jobs cannot outlive it.
struct AllocationLimits {
    std::optional<Duration> time_left;  // until its jobs must stop
    Duration wind_down{};               // how long they then have
    Duration patience{};                // how long it idles without a server
};

// Keeps a worker connected to its server until it is dismissed or told to stop. Returns the exit code.
int serve_remotely(net::Loop& loop, Worker& worker, const net::Invitation& invitation,
                   const std::optional<AllocationLimits>& limits);

}  // namespace berth::worker
