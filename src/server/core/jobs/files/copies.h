// Questions about a job's record of copies. See model/checkpoint.h.
#pragma once

#include "server/core/jobs/table/table.h"
#include "transfer/gathering.h"

namespace berth::core {

// Whether a copy can be read, from the best case to the worst.
enum class Reach {
    now,
    soon,  // Its worker has not been offline for long, as after a restart of the server.
    away,
    gone  // Its worker has been forgotten, its allocation is over, or it is unreadable.
};

// The online worker through which the copy can be read, if it is not on the server's machine.
std::optional<std::string> worker_with(const JobTable& table, const CheckpointCopy& copy);
Reach reach_of(const JobTable& table, const CheckpointCopy& copy);

// For a copy that is out of reach, as in "on box, which is offline".
std::string describe_whereabouts(const JobTable& table, const CheckpointCopy& copy);

// The directories of one attempt.
struct Generation {
    int number = 0;
    std::vector<CheckpointCopy> directories;  // By rank. One that is in two places is here with the easier to reach.
    Reach reach = Reach::now;                 // This is that of the hardest to reach.

    const CheckpointCopy* directory_of(int rank) const;
    // It leaves out the empty ones.
    std::vector<transfer::RanksCopy> sources() const;
};

// The newest comes first. One is left out once any of its directories has been replaced or dropped.
std::vector<Generation> generations_of(const JobTable& table, const Job& job);

// What the job has left for others. What its last attempt has missed is no part of that.
std::optional<Generation> final_generation_of(const JobTable& table, const Job& job);

// The attempt that it is from, counted from 1.
int attempt_of(const Job& job, const Generation& generation);

// What the job's next attempt can begin with.
struct Resumption {
    std::optional<Generation> from;
    std::vector<Generation> missed;     // These are newer, and out of reach.
    std::optional<Generation> awaited;  // If it is set, the job should not start without it.
};
Resumption find_resumption(const JobTable& table, const Job& job);

// As in "the checkpoints of attempt 2 are on box, which is offline".
std::string describe_obstacle(const JobTable& table, const Job& job, const Generation& generation);

}  // namespace berth::core
