#pragma once

#include "core/jobs/table.h"

namespace berth::core {

// Records the starts and preemptions that a pass has decided on, and tells the workers.
void carry_out(JobTable& table, const sched::Decisions& decisions);

void send_launch(JobTable& table, const Job& job);

// Asks for a running job's attempt to end. Its room stays claimed until the worker says that it has.
void stop_attempt(JobTable& table, const Job& before, Job after, StopCause cause, const EventNote& note);

}  // namespace berth::core
