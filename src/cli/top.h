#pragma once

#include "cli/command.h"

namespace berth::cli::top {

int run(const Arguments& arguments);

}  // namespace berth::cli::top
