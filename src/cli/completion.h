#pragma once

#include "cli/command.h"

namespace berth::cli {

int print_completion(const Arguments& arguments);

}  // namespace berth::cli
