// The server's part of --prune. See model/pruning.h.
#pragma once

#include "server/core/jobs/table/table.h"

namespace berth::core {

// Judges a running job at each step that it has newly reached, and stops it at the first that it does not pass.
void take_standing(JobTable& table, const Job& before, const Standing& standing);

// For a job that has succeeded.
void note_whole_run(JobTable& table, const Job& job);

}  // namespace berth::core
