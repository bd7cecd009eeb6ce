// The other ways into berth, and the commands about berth itself.
#include "client/cli/commands/call.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/install.h"
#include "client/cli/doctor/doctor.h"
#include "client/cli/doctor/gpu_self_test.h"
#include "client/cli/help/completion.h"
#include "client/cli/help/manual.h"
#include "client/client.h"
#include "client/dashboard/dashboard.h"
#include "client/mcp/session.h"
#include "client/slurm/commands.h"
#include "client/terminal/terminal.h"
#include "client/top/top.h"

namespace berth::cli {
namespace {

int serve_dashboard(const Arguments& arguments) {
    dashboard::serve(static_cast<int>(arguments.integer("port", 0, 65535).value_or(0)));
    return 0;
}

int run_top(const Arguments& /*arguments*/) {
    top::run();
    return 0;
}

int serve_mcp(const Arguments& /*arguments*/) {
    mcp::serve();
    return 0;
}

int run_slurm_command(const Arguments& arguments) {
    return slurm::run_command(arguments.operands[0], {arguments.operands.begin() + 1, arguments.operands.end()});
}

int print_completion(const Arguments& arguments) {
    print(completion_script(all_commands(), arguments.operands[0]));
    return 0;
}

// For the completion scripts: the jobs, workers or pools that there are, one a line, with a tab and a description.
int print_candidates(const Arguments& arguments) {
    Client client;
    if (client.try_connect()) return 0;  // pressing Tab must not start a server
    const std::string& kind = arguments.operands[0];
    std::string lines;
    const auto add = [&](const std::string& word, const std::string& description) {
        lines += printable(word) + '\t' + cut_to_width(printable(description), 60) + '\n';
    };
    if (kind == "jobs") {
        add("last", "your latest submission");
        for (const auto& row : client.get<api::QueueView>("/v1/queue", {{"limit", "200"}}).rows) {
            add(format_ids({{row.first_id, row.last_id}}), row.title);
            if (row.first_id != row.last_id) add(std::to_string(row.job.id), code_of(row.job.state));
        }
    } else if (kind == "workers") {
        for (const auto& worker : client.get<std::vector<api::WorkerView>>("/v1/workers"))
            add(worker.name, code_of(worker.state));
    } else if (kind == "pools") {
        for (const auto& pool : client.get<std::vector<api::PoolView>>("/v1/pools")) add(pool.name, pool.backend);
    }
    print(lines);
    return 0;
}

int print_known_ids(const Arguments& arguments) {
    const IdRanges ids = arguments.ids();
    Client client;
    for (const std::string& portion : in_portions(ids)) client.get("/v1/progress", {{"ids", portion}});
    print(format_ids(ids));
    return 0;
}

int print_manual(const Arguments& /*arguments*/) {
    print(manual_page(all_commands()));
    return 0;
}

}  // namespace

Commands tool_commands() {
    return {
        {"web",
         "",
         "Serve the dashboard on a loopback address",
         {{"port", "N", "The port to listen on (default: any free one)"}},
         "berth web --port 7421",
         serve_dashboard},
        {"top", "", "Watch the cards, the queue and a job's log; ? shows the keys", {}, "berth top", run_top},
        {"mcp", "", "Serve an AI agent over the Model Context Protocol, on stdio", {}, "berth mcp", serve_mcp},
        {"slurm",
         "COMMAND...",
         "Run sbatch, srun, squeue and the like on berth, or put them on the PATH",
         {},
         "berth slurm sbatch job.sh\neval \"$(berth slurm env)\"",
         run_slurm_command},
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
        {"hold-gpu-memory",
         "SIZE",
         "",
         {{"work", "", "Also keep the card at work"}},
         "(`doctor --gpu` runs this)",
         hold_gpu_memory},
        {"candidates", "KIND", "", {}, "(the completions run this)", print_candidates},
        {"call", "", "", {}, "(the Python module runs this)", run_call},
        {"print-ids", "IDS...", "", {}, "(the Python module runs this)", print_known_ids},
        {"print-manual", "", "", {}, "(the build runs this)", print_manual},
        {"print-user-unit", "", "", {}, "(the build runs this)", print_user_unit}};
}

}  // namespace berth::cli
