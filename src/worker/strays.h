#pragma once

#include "keeper/marker.h"

namespace berth::worker {

// Ends what is left of a job whose keeper died: SIGTERM, the grace, SIGKILL. It blocks until all of it is gone.
// The processes are known by their session and their environment, never by a bare pid.
void end_strays(const keeper::Marker& marker, const os::Path& marker_path);

}  // namespace berth::worker
