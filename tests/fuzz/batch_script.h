#pragma once

#include <string_view>

namespace berth::testing {

// Takes the text for a script, and reads each of its options as sbatch and its job would.
void feed_batch_script(std::string_view text);

}  // namespace berth::testing
