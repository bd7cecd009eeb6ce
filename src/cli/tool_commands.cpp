#include "cli/command.h"
#include "cli/doctor.h"

namespace berth::cli {

Commands tool_commands() {
    return {{"doctor",
             "",
             "Check the config, the cards, the server and the pools",
             {json_option()},
             "berth doctor",
             doctor}};
}

}  // namespace berth::cli
