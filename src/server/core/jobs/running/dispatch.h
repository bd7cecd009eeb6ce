#pragma once

#include "server/core/jobs/table/table.h"

namespace berth::core {

// Records the starts and preemptions that a pass has decided on, and tells the workers.
void carry_out(JobTable& table, const sched::Decisions& decisions);

// Asks for a running job's attempt to end. Its room stays claimed until its workers say that it has.
void stop_attempt(JobTable& table, const Job& before, Job after, StopCause cause, const EventNote& note);

// The same, for a cause that lies with one part.
void stop_for_part(JobTable& table, const Job& before, Job after, LaunchId culprit, StopCause cause,
                   const EventNote& note);

// Tells the parts that still run, but for that one, to stop. The caller stores the job.
void stop_other_parts(JobTable& table, Job& job, LaunchId culprit);

// Cancels a running job as it was asked for at its submit. Unlike a user's cancel, this never cuts a handover short.
void stop_as_unwanted(JobTable& table, const Job& before, Job after, EndReason reason, const std::string& cause);

}  // namespace berth::core
