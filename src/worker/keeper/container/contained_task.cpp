#include "worker/keeper/container/contained_task.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "api/variables.h"
#include "model/card_mask.h"
#include "os/files.h"
#include "os/job_processes.h"
#include "os/machine.h"
#include "os/signals.h"
#include "snapshot/workspace.h"
#include "worker/keeper/container/home.h"
#include "worker/keeper/container/image.h"
#include "worker/keeper/runtime/execution.h"

namespace berth::keeper {
namespace {

[[noreturn]] void fail_to_contain(const Outcome& outcome) {
    fail(Fault::refused, "{}", outcome.detail);
}

// A script passes its tasks much in variables, but these would hide the image's own programs.
os::Environment variables_for_container(const api::LocalImage& image, const std::vector<Card>& cards) {
    os::Environment environment = os::own_environment();
    os::remove_matching(environment, api::variables_that_hide_an_image());
    os::remove_matching(environment, {"TMPDIR", "BASH_ENV", "NVIDIA_VISIBLE_DEVICES"});
    // Apptainer shows every card. The others show only the given ones, which CUDA then numbers anew.
    if (image.runtime != ContainerRuntime::apptainer) {
        Strings numbers;
        for (size_t i = 0; i < cards.size(); ++i) numbers.push_back(std::to_string(i));
        environment[mask_variable] = join(numbers, ",");
    }
    return environment;
}

Assignment assignment_for(const std::string& image, std::vector<Mount> mounts, const os::Path& scratch) {
    Assignment task;
    task.cwd = {std::filesystem::current_path()};
    task.mounts = std::move(mounts);
    if (const std::string own = os::variable("SLURM_TMPDIR"); !own.empty()) task.mounts.push_back({{own}, {own}});
    if (const std::string path = os::variable("BERTH_WORKSPACE"); !path.empty()) {
        task.workspace = snapshot::workspace_at(path);
        task.mounts.insert(task.mounts.begin(), {task.cwd, task.cwd});
    }
    std::vector<Card> cards;
    // CUDA's mask may number the cards anew, while a runtime needs the machine's own names for them.
    const char* names = os::variable(mask_variable).empty() ? mask_variable : "NVIDIA_VISIBLE_DEVICES";
    for (const std::string& name : split(os::variable(names), ",")) cards.push_back({.cuda_name = name});
    auto found = obtain_image({.name = image,
                               .needs_cards = !cards.empty(),
                               .environment = os::entries_of(os::own_environment()),
                               .directory = task.cwd,
                               .mounts = task.mounts});
    if (const auto* refusal = std::get_if<Outcome>(&found)) fail_to_contain(*refusal);
    task.prepared.image = std::get<api::LocalImage>(std::move(found));
    task.prepared.scratch = {scratch};
    task.inherited.emplace();
    task.environment = os::entries_of(variables_for_container(*task.prepared.image, cards));
    task.container = {.cards = cards, .shared_memory = os::usable_memory()};
    task.marker = {"/dev/null"};
    task.record = {.grace = Duration(to_integer(os::variable(api::grace_variable)).value_or(0)),
                   .checkpoint_directory = {os::variable("BERTH_CHECKPOINT_DIR")},
                   .container = scratch.filename()};
    return task;
}

}  // namespace

int run_contained_task(const std::string& image, std::vector<Mount> mounts, const Strings& command,
                       bool has_entry_point) {
    const os::Path scratch = os::Path(unless_empty(os::variable("SLURM_TMPDIR")).value_or("/tmp")) /
                             fmt::format("berth-{}-{}", os::variable("BERTH_JOB_ID"), os::random_hex(6));
    const std::shared_ptr<void> clean_up(nullptr, [&](void*) { os::remove_quietly(scratch); });
    Assignment task = assignment_for(image, std::move(mounts), scratch);
    for (const std::string& word : command) task.command.push_back({word});
    if (!has_entry_point) task.prepared.image->entry_point.clear();
    // A keeper leaves it to a process that catches SIGTERM to stop what is under it.
    (void)std::signal(SIGTERM, [](int /*signal*/) {});
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    const os::SignalQueue signals({SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2});
    auto started = execute(task, {{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}});
    if (const auto* failure = std::get_if<Outcome>(&started)) fail_to_contain(*failure);
    Execution& execution = *std::get<0>(started);
    std::optional<Outcome> outcome;
    while (!(outcome = execution.advance(false))) {
        await(execution, {signals.descriptor()});
        for (const int signal : signals.take()) {
            const int init = execution.progress().pid;
            if (signal == SIGTERM) execution.terminate(false);
            if (signal == SIGTERM || signal == SIGCHLD || init == 0) continue;
            for (const os::Process& child : os::ProcessTable().children(init)) kill(child.pid, signal);
        }
    }
    if (const auto note = save_results_from_home(task)) os::write_all(STDERR_FILENO, printable(note->text) + '\n');
    if (outcome->ending != Ending::exited && outcome->ending != Ending::signalled) fail_to_contain(*outcome);
    return outcome->exit_code.value();
}

}  // namespace berth::keeper
