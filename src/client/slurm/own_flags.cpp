#include "client/slurm/own_flags.h"

#include "client/flags/submission.h"
#include "client/slurm/syntax/layout.h"
#include "os/environment.h"

namespace berth::slurm {
namespace {

void share_out_cpus(Arguments& options, int cpus, int tasks_on_a_node) {
    options.options.erase("cpus-per-gpu");
    options.options["mincpus"] = {std::to_string(cpus)};
    options.options["cpus-per-task"] = {std::to_string(std::max(1, cpus / tasks_on_a_node))};
    if (tasks_on_a_node > cpus) options.options["overcommit"] = {"true"};
}

void share_out_cards(Arguments& options, int cards, const Layout& layout) {
    // The number of tasks may have followed from that of cards.
    if (layout.counts_tasks) options.options["ntasks"] = {std::to_string(layout.tasks)};
    const std::string model = layout.cards.model.empty() ? "" : layout.cards.model + ':';
    options.options["gres"] = {fmt::format("gpu:{}{}", model, cards)};
    const std::map<std::string, int64_t> counts{{"gpus", int64_t{cards} * layout.nodes},
                                                {"gpus-per-node", cards},
                                                {"gpus-per-task", cards / layout.tasks_on_a_node()}};
    for (const auto& [name, count] : counts) {
        if (options.options.erase(name) > 0 && count > 0) options.options[name] = {model + std::to_string(count)};
    }
}

}  // namespace

Arguments parse_own_flags(const Strings& words) {
    Arguments flags;
    try {
        flags = cli::parse_arguments({.name = "submit", .options = cli::submission_options()}, {}, words);
    } catch (const Error& error) {
        fail(Fault::usage, "#BERTH: {}", error.what());
    }
    for (const char* name : {"count", "sweep", "sample", "seed", "sweep-file", "stdin", "shell", "dry-run",
                             "after-each", "nodes", "cwd", "help"}) {
        if (flags.has(name)) fail(Fault::usage, "#BERTH --{} does not go with sbatch; use its own options", name);
    }
    return flags;
}

void bring_in_line(Arguments& options, const Arguments& own_flags) {
    const Layout layout = layout_of(options);
    Request request;
    apply_resources(cli::resources_from(own_flags), request);
    if (own_flags.has("cpus")) share_out_cpus(options, threads_for(request.millicpus), layout.tasks_on_a_node());
    if (own_flags.has("gpus"))
        share_out_cards(options, static_cast<int>((request.gpus + whole_card - 1) / whole_card), layout);
    if (own_flags.has("mem")) {
        options.options.erase("mem-per-cpu");
        options.options.erase("mem-per-gpu");
        options.options["mem"] = {fmt::format("{}M", request.mem / mebibyte)};
    }
    if (const auto name = own_flags.value("name")) options.options["job-name"] = {*name};
}

void follow_claim(Arguments& options) {
    const Layout layout = layout_of(options);
    const auto claimed = [](const char* name) { return to_integer(os::variable(name)).value_or(0); };
    Arguments flags;
    if (const int64_t cpus = claimed("BERTH_NUM_CPUS"); cpus > 0 && cpus != layout.cpus)
        flags.options["cpus"] = {std::to_string(cpus)};
    if (const int64_t cards = claimed("BERTH_NUM_GPUS"); layout.cards.count > 0 && cards != layout.cards.count)
        flags.options["gpus"] = {std::to_string(cards)};
    if (const Bytes mem = claimed("BERTH_MEM_BYTES"); mem > 0 && mem / mebibyte != layout.mem / mebibyte)
        flags.options["mem"] = {fmt::format("{}B", mem)};
    bring_in_line(options, flags);
}

}  // namespace berth::slurm
