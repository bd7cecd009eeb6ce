// What the end of an attempt means for its job.
#pragma once

#include "core/jobs.h"

namespace berth::core {

// `job` is running, and `outcome` is that of its current launch.
void finish_attempt(State& state, const Job& job, Outcome outcome, const std::string& commit = "");

// Makes an attempt that was given up as lost run again, if the worker that is back can account for it and its
// job has not moved on.
void revive_attempt(State& state, LaunchId launch, const api::Hello& hello);

// Gives workers that refused a batch another chance.
void forgive_refusals(State& state, JobId batch, const std::function<bool(const Refusal&)>& which);
void forgive_worker(State& state, const std::string& worker);
void forgive_passing_faults(State& state);

// "exit code 3", "preempted".
std::string describe_outcome(const Attempt& attempt);

}  // namespace berth::core
