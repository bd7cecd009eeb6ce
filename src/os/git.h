#pragma once

#include <string>

#include "os/fd.h"

namespace berth::os {

// The commit checked out at or above `directory`, or nothing. It reads git's files and starts no process.
std::string checked_out_commit(const Path& directory);

}  // namespace berth::os
