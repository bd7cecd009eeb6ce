// A job without a snapshot runs its files as they are when it starts. This finds out whether those that its command
// names are still as they were submitted.
#pragma once

#include <map>

#include "base/text.h"
#include "os/fd.h"

namespace berth::snapshot {

constexpr size_t most_named_files = 64;

// By the name that a command gives.
using Fingerprints = std::map<std::string, std::string>;

void add_fingerprints(Fingerprints& known, const std::vector<RawText>& command, const os::Path& directory);
Strings changed_files(const Fingerprints& known, const std::vector<RawText>& command, const os::Path& directory);

}  // namespace berth::snapshot
