#pragma once

#include "core/jobs.h"

namespace berth::core {

// Runs a scheduling pass if anything has changed since the last, and records what it decides.
void schedule(State& state);

// Queues a message for a worker, if it is connected. One that is not hears the same when it reconnects.
void tell(State& state, const std::string& worker, api::ToWorker message);

void send_launch(State& state, const Job& job);

// Asks for a running job's attempt to end. Its room stays claimed until the worker says that it has.
void stop_attempt(State& state, const Job& before, Job after, StopCause cause, const Note& note);

// What the job runs, with its placeholders filled.
std::vector<RawText> command_of(State& state, const Batch& batch, JobId job);

// Its environment and the like, likewise.
Context context_of(State& state, const Batch& batch, JobId job);

}  // namespace berth::core
