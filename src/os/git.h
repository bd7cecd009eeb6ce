#pragma once

#include <string>

#include "base/text.h"
#include "os/fd.h"

namespace berth::os {

// The commit checked out at or above `directory`, or nothing. It reads git's files and starts no process.
std::string checked_out_commit(const Path& directory);

// The top of the checkout that `directory` is in, or of the one that this is a submodule of.
std::optional<Path> top_of_superproject(const Path& directory);

// What git tracks there, and what it would add, by paths from that top. A checkout within it is one path. It runs git.
// Untracked files that match the patterns in `ignore_file` are left out too, if there is such a file.
Strings files_of_checkout(const Path& top, const Path& ignore_file);

}  // namespace berth::os
