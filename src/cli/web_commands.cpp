#include "cli/command.h"

namespace berth::cli {

Commands web_commands() { return {}; }

}  // namespace berth::cli
