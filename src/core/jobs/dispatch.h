#pragma once

#include "core/jobs/table.h"

namespace berth::core {

// Empty if the user's job runs as whoever runs the worker. That is root only for root's own jobs, or where the worker's
// config or the owner's own pool has it so.
std::string account_for(const JobTable& table, const std::string& user, const std::string& worker);

// Its path on that part's worker.
RawText checkpoint_directory_of(const JobTable& table, JobId job, const AttemptPart& part);

// Records the starts and preemptions that a pass has decided on, and tells the workers.
void carry_out(JobTable& table, const sched::Decisions& decisions);

// Asks for a running job's attempt to end. Its room stays claimed until its workers say that it has.
void stop_attempt(JobTable& table, const Job& before, Job after, StopCause cause, const EventNote& note);

// The same, for a cause that lies with one part.
void stop_for_part(JobTable& table, const Job& before, Job after, LaunchId culprit, StopCause cause,
                   const EventNote& note);

// Tells the parts that still run, but for that one, to stop. The caller stores the job.
void stop_other_parts(JobTable& table, Job& job, LaunchId culprit);

}  // namespace berth::core
