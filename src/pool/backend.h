#pragma once

#include <string>
#include <vector>

#include "pool/record.h"

namespace berth::pool {

// How an allocation that has ended did so. Only `failed` counts against its pool.
enum class Fate { completed, failed, out_of_time, taken_away };

struct Listed {
    int64_t number = 0;
    std::string id;
    Phase phase = Phase::pending;
    std::string status;
    Fate fate = Fate::completed;
};

struct Trouble {
    std::string message;
    bool passing = false;  // an outage or a time-out: the call may have worked, and is no fault of the pool's
};

struct Listing {
    std::vector<Listed> allocations;
    std::optional<Trouble> trouble;  // then nothing is known
};

struct Submitted {
    Strings ids;  // of the first so many; with trouble, the next one's fate is the trouble
    std::optional<Trouble> trouble;
};

// Somewhere to rent workers. Each call blocks, up to a time-out, and so runs off the event loop.
class Backend {
public:
    virtual ~Backend() = default;

    // Workers `first` to `first + count - 1`.
    virtual Submitted submit(int64_t first, int count) = 0;

    // The same for workers that one job needs at once. Where a backend can, they are one allocation, with one id.
    virtual Submitted submit_together(int64_t first, int count) { return submit(first, count); }

    // This pool's allocations, found by name, so also those whose submit gave no answer.
    virtual Listing list() = 0;

    // With `only_pending`, one that has started must be left as it is.
    virtual std::optional<Trouble> cancel(const Strings& ids, bool only_pending) = 0;
};

}  // namespace berth::pool
