// What a job has to pass on its way into the queue, each time: approval rules and dependencies.
#pragma once

#include "core/jobs.h"

namespace berth::core {

// The same job, held or queued as the rules now say.
Job waiting(State& state, Job job, const Batch& batch);

// Puts an ended or new job back before its dependencies. If one has failed, it is cancelled at once.
void requeue_from_scratch(State& state, const Job& before, Job after, const Note& note);

// How a job of that batch would end at once, because a dependency has already failed.
std::optional<JobEnd> doom_of(State& state, const Batch& batch);

// Cancels `jobs` if a dependency of theirs has already failed.
void cancel_if_doomed(State& state, const Job& jobs);

bool has_unfinished_dependencies(const State& state, const Batch& batch);

// Releases or cancels the dependants of the jobs that have ended, and theirs in turn, without recursion.
void settle_dependencies(State& state);

// Queues again the jobs that were cancelled, directly or not, because `lost` seemed to have failed.
void restore_dependants(State& state, JobId lost);

// Applies the current approval rules to the jobs that already wait.
void review_approvals(State& state);

void expire_approvals(State& state);

}  // namespace berth::core
