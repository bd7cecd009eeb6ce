#include "cli/command.h"
#include "cli/completion.h"
#include "cli/doctor.h"
#include "cli/gpu_self_test.h"
#include "cli/install.h"
#include "cli/manual.h"
#include "cli/mcp.h"
#include "cli/top.h"

namespace berth::cli {

Commands tool_commands() {
    return {
        {"top", "", "Watch the cards, the queue and a job's log; cancel and hold by key", {}, "berth top", top::run},
        {"mcp", "", "Serve an AI agent over the Model Context Protocol, on stdio", {}, "berth mcp", mcp::serve},
        {"doctor",
         "",
         "Check the config, the cards, the server and the pools",
         {{"gpu", "", "Instead, test berth on each free card with real CUDA jobs, in a temporary home"}, json_option()},
         "berth doctor\nberth doctor --gpu",
         doctor},
        {"completion",
         "SHELL",
         "Print the completions for bash, zsh or fish",
         {},
         "source <(berth completion bash)",
         print_completion},
        {"hold-gpu-memory", "SIZE", "", {}, "(`doctor --gpu` runs this)", hold_gpu_memory},
        {"print-manual", "", "", {}, "(the build runs this)", print_manual},
        {"print-user-unit", "", "", {}, "(the build runs this)", print_user_unit}};
}

}  // namespace berth::cli
