#pragma once

#include "core/jobs.h"

namespace berth::core {

// Removes a bounded part of what is older than keep_for, and sets when to go on.
// True if it has just removed the last of something, which is the time to give the space back.
bool prune(State& state);

}  // namespace berth::core
