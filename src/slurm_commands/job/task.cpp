#include "slurm_commands/job/task.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/json_mapping.h"
#include "os/processes.h"
#include "os/spawn.h"
#include "slurm_commands/job/allocation.h"
#include "slurm_commands/job/job_directory.h"

namespace berth::slurm {
namespace {

os::Environment environment_of(const Task& task, const os::Environment& on_its_node) {
    os::Environment environment = os::environment_from(task.set);
    environment.insert(on_its_node.begin(), on_its_node.end());
    for (const std::string& name : task.unset) environment.erase(name);
    put_commands_on_path(environment, on_its_node);
    const Strings all = cards_in(on_its_node);
    Strings own;
    for (const int position : task.cards) own.push_back(all.at(static_cast<size_t>(position)));
    environment["CUDA_VISIBLE_DEVICES"] = join(own, ",");
    if (!all.empty()) environment["SLURM_JOB_GPUS"] = join(all, ",");
    if (!own.empty()) environment["SLURM_STEP_GPUS"] = join(own, ",");
    return environment;
}

}  // namespace

TaskEnd end_from(int wait_status) {
    return {.signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0,
            .exit_code = os::exit_code_from(wait_status)};
}

std::variant<pid_t, TaskEnd> start_task(const Task& task, const os::Environment& on_its_node,
                                        const std::array<int, 3>& streams, bool has_own_session) {
    const os::Environment environment = environment_of(task, on_its_node);
    Strings argv;
    for (const RawText& word : task.argv) argv.push_back(word.bytes);
    std::string action = "enter " + task.directory.bytes;
    int error = chdir(task.directory.bytes.c_str()) == 0 ? 0 : errno;
    pid_t pid = 0;
    if (error == 0) {
        action = "run " + argv.at(0);
        const os::Path program =
            os::find_program(argv[0], os::lookup(environment, "PATH").value_or("")).value_or("./" + argv[0]);
        error = os::spawn(pid, program.c_str(), argv, environment, {streams.begin(), streams.end()}, has_own_session);
    }
    if (error == 0) return pid;
    os::write_all(streams[2], printable(fmt::format("srun: error: cannot {}: {}", action, errno_text(error))) + '\n');
    return TaskEnd{.exit_code = error};
}

}  // namespace berth::slurm

BERTH_JSON(berth::slurm::Task);
