#pragma once

#include "core/jobs.h"

namespace berth::core {

// Adapts a database that is a restored backup, once, to a world that has gone on without it. `newest_trace` is the
// highest job id that may have left a log.
void note_restore(State& state, JobId newest_trace);

}  // namespace berth::core
