// Points absolute paths into the original checkout at its frozen copy. Call these with the rights of the job's user.
#pragma once

#include "model/snapshot.h"
#include "os/fd.h"

namespace berth::snapshot {

// What follows the top in an absolute path that is within it, with its leading slash.
std::optional<std::string> path_within(const Snapshot& snapshot, const os::Path& path);

// The same snapshot for jobs that start in that directory, if that is within it.
std::optional<Snapshot> starting_in(Snapshot snapshot, const os::Path& directory);

// Replaces each path in `text` that names something frozen. The text is an argument, a list such as PYTHONPATH, or a
// line for a shell, if that shell's $HOME is given.
std::string relocate(const Workspace& workspace, std::string_view text,
                     const std::optional<std::string>& shells_home = {});

// PYTHONPATH with that done, and with the module that does the same for editable packages.
std::string python_path_in(const Workspace& workspace, std::string_view python_path);

// True if a script has a `cd` to an absolute path within the original checkout. Nothing relocates a script's text.
bool changes_to_checkout(const Snapshot& snapshot, std::string_view script);

}  // namespace berth::snapshot
