// --after and --after-any.
#pragma once

#include "core/jobs/table.h"

namespace berth::core {

// Queues an ended job again, to wait for its dependencies afresh. If one has failed, it is cancelled at once.
void requeue_from_scratch(JobTable& table, const Job& before, Job after, const EventNote& note);

// How a job of that batch would end at once, because a dependency has already failed.
std::optional<JobEnd> end_by_failed_dependency(const JobTable& table, const Batch& batch);

// Cancels `jobs` if a dependency of theirs has already failed.
void cancel_if_dependency_failed(JobTable& table, const Job& jobs);

bool has_unfinished_dependencies(const JobTable& table, const Batch& batch);

// Releases or cancels the dependants of the jobs that have ended, and theirs in turn, without recursion.
void review_dependants(JobTable& table);

// Queues again the jobs that were cancelled, directly or not, because `lost` seemed to have failed.
void restore_dependants(JobTable& table, JobId lost);

}  // namespace berth::core
