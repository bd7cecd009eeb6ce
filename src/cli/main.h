#pragma once

#include "base/text.h"

namespace berth::cli {

[[noreturn]] void run_main(const Strings& words);

}  // namespace berth::cli
