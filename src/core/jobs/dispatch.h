#pragma once

#include "core/jobs/table.h"

namespace berth::core {

// Empty if the user's job runs as whoever runs the worker. That is root only for root's own jobs, or where the worker's
// config or the owner's own pool has it so.
std::string account_for(const JobTable& table, const std::string& user, const std::string& worker);

// Its path on the attempt's worker.
RawText checkpoint_directory_of(const JobTable& table, JobId job, const Attempt& attempt);

// Records the starts and preemptions that a pass has decided on, and tells the workers.
void carry_out(JobTable& table, const sched::Decisions& decisions);

void send_launch(JobTable& table, const Job& job);

// Asks for a running job's attempt to end. Its room stays claimed until the worker says that it has.
void stop_attempt(JobTable& table, const Job& before, Job after, StopCause cause, const EventNote& note);

}  // namespace berth::core
