#pragma once

#include "os/environment.h"

namespace berth::worker {

// What this process's user would have in a terminal after logging in here. It runs their shell, and blocks.
os::Environment login_environment(bool is_workers_own_user);

}  // namespace berth::worker
