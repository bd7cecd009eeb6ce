// --after and its kin.
#pragma once

#include "server/core/jobs/table/table.h"

namespace berth::core {

// Whether a job of that batch must be stored as awaiting its dependencies. Call settle_dependencies() afterwards.
bool may_have_to_wait(const JobTable& table, const Batch& batch);
// Cancels those of `jobs` for which a dependency has failed already, and releases those whose parents have succeeded.
void settle_dependencies(JobTable& table, const Job& jobs);

// The unfinished jobs that a job of that batch waits for.
IdRanges awaited_by(const JobTable& table, const Batch& batch, JobId job);

// Queues an ended job again, to wait for its dependencies afresh. If one has failed, it is cancelled at once.
void requeue_from_scratch(JobTable& table, const Job& before, Job after, const EventNote& note);

// How that job of the batch would end at once, because a dependency has already failed.
std::optional<JobEnd> end_by_failed_dependency(const JobTable& table, const Batch& batch, JobId job);

// Releases or cancels the jobs that wait for these, which have just ended.
void review_dependants(JobTable& table, IdRange ids, JobState state);

// Releases the jobs whose --after-start has just been met. Those that follow a failure which is undone wait again,
// unless they have started. It is true if it had any to look at.
bool review_followers(JobTable& table);

// The other waiting jobs that would be cancelled, directly or not, if these were.
IdRanges doomed_with(const JobTable& table, const IdRanges& cancelled);

// Visits the runs that were cancelled, directly or not, for the failure of one of `ids`. A run comes after all that it
// depends on.
void each_cancelled_dependant(const JobTable& table, const IdRanges& ids, JobId up_to,
                              const std::function<void(const Job&)>& visit);

// Queues again the jobs that were cancelled, directly or not, because `lost` seemed to have failed.
void restore_dependants(JobTable& table, JobId lost);

}  // namespace berth::core
