#pragma once

#include "cli/flags/command.h"

namespace berth::cli {

Command results_command();

}  // namespace berth::cli
