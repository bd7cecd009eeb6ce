// A service holds its room until its clients are through, and these may need that very room.
//
// If its own client cannot fit beside it, only a person can help, and `why` says so. Otherwise the newest service that
// is in the way is queued again, and waits until the jobs that it kept out have ended. Every question of fit is put to
// a copy of the scheduler in which all other jobs have ended.
#pragma once

#include "model/why.h"
#include "server/core/jobs/table/table.h"

namespace berth::core {

// It is there if that client cannot run for as long as its service does.
std::optional<Why> explain_misfit(const JobTable& table, const Job& client, const Batch& batch);

// True if that client starts only after its own service has ended, which that will not before the client has.
bool awaits_end_of_its_service(const JobTable& table, const Batch& batch, JobId client);

void break_deadlock(JobTable& table);
// Puts back in line the services that have made way for jobs which no longer use that.
void end_ways_made(JobTable& table);

}  // namespace berth::core
