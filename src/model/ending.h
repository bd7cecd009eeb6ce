// How a job ends.
//
// Keepers and workers report only facts: how a process ended, who had asked it to stop, and whether its files arrived.
// This file alone turns those facts into a job's state, the exit status of `run` and `wait`, and whether the job is
// tried again. It guarantees that `succeeded` means that every rank exited 0 by itself, and that all it made has
// arrived.
//
// Letting the keeper decide was rejected. It outlives upgrades, and it knows nothing of the other ranks, of retries or
// of a cancel that is still on its way.
#pragma once

#include "model/batch.h"
#include "model/job.h"

namespace berth {

// Completes a worker's report on a part with what only the server knows.
Outcome settled(Outcome outcome, const AttemptPart& part, Time now);

// The rank whose outcome is that of the whole attempt: the first to have had trouble, or else rank 0.
int find_deciding_rank(const Attempt& attempt, Duration grace);

// What a ruling needs to know of the fleet.
struct Circumstances {
    bool stops_jobs_over_mem = false;       // The deciding part's worker has mem_overuse = "stop".
    bool had_the_whole_allocation = false;  // Another allocation would then be too short as well.
    bool was_crowded_out = false;           // A neighbour over its claim took the GPU memory that it lacked.
};

// What a job uses up by being queued again.
enum class Cost { nothing, a_retry, a_slice, its_one_cut_off };

struct Ruling {
    std::optional<EndReason> end;  // Without one, the job is queued again.
    Cost cost = Cost::nothing;
};

// Every part of the job's last attempt must have an outcome.
Ruling rule_on(const Job& job, const Batch& batch, const Circumstances& circumstances);

// The same job with that end, in the state that follows from it.
Job ended(Job job, JobEnd end);

// The exit code that the job's own last attempt ended it with.
std::optional<int> exit_code_of(const Job& job);

// Consecutive jobs that have ended alike, and did not succeed. This much of them outlasts their removal.
struct Failure {
    IdRange ids;
    JobState state = JobState::failed;
    int exit_status = 0;  // `run` and `wait` exit with it. It is 0 if they are no failure.
    std::string detail;
    std::optional<JobId> origin;  // A chain of failed dependencies began there.
};
Failure failure_of(const Job& job);

// The note which says that a rented worker cannot give the part's files to the server, or null.
const JobNote* handover_trouble_of(const Outcome& outcome);

// It has failed, was lost, or was stopped for a limit. A cancel and a preemption do not count.
bool has_ended_badly(const AttemptPart& part);

}  // namespace berth
