#pragma once

#include <string_view>

namespace berth::testing {

// Each line is a frame's letter and its bytes. After a `!`, the bytes go on the wire as they are. They are received as
// by `pull` and as a checkpoint. Whatever they say, nothing may be written outside the folder that they are meant for.
void feed_transfer(std::string_view lines);

}  // namespace berth::testing
