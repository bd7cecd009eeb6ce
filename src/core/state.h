#pragma once

#include "core/pools/pools.h"

namespace berth::core {

// All that the server knows, in four parts, of which each uses only those before it. It can always be rebuilt from
// the store and from what workers say when they reconnect. A view gets it as const.
struct State : Part {
    explicit State(Shared& shared)
        : Part(shared),
          jobs(shared),
          quarantine(shared, jobs),
          roster(shared, jobs, quarantine),
          pools(shared, roster) {}

    JobTable jobs;
    Quarantine quarantine;
    Roster roster;
    Pools pools;
};

}  // namespace berth::core
