#pragma once

#include "worker/spool.h"

namespace berth::worker {

// Puts back the markers that were removed while their jobs ran. Each keeper still has its own open, so /proc has it.
void restore_lost_markers(const Spool& spool);

}  // namespace berth::worker
