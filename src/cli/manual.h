#pragma once

#include "cli/command.h"

namespace berth::cli {

// berth(1), in roff.
int print_manual(const Arguments& arguments);

}  // namespace berth::cli
