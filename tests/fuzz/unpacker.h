#pragma once

#include <string_view>

namespace berth::testing {

// Each line is a content of a snapshot, in which @N stands for the digest of line N, from 0. The last is the top
// listing. Whatever they say, nothing may be written outside the workspace.
void feed_unpacker(std::string_view lines);

}  // namespace berth::testing
