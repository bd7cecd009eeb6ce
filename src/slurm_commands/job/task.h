// One process that srun starts, on any node of its job.
#pragma once

#include <array>
#include <variant>

#include "os/environment.h"
#include "transfer/bridge.h"

namespace berth::slurm {

struct Task {
    std::vector<RawText> argv;
    RawText directory;
    std::vector<RawText> set;  // these two are changes to the environment that the job has on the task's node
    Strings unset;
    std::vector<int> cards;  // by position among the job's
};
BOOST_DESCRIBE_STRUCT(Task, (), (argv, directory, set, unset, cards))

// A task's end, as it also travels between nodes: `signal` if one killed it, and its `exit_code` as a shell gives it.
using TaskEnd = transfer::Notice;
TaskEnd end_from(int wait_status);

// It changes this process's directory. A task that cannot start is told so on its stderr, and ends with the errno, as
// in Slurm.
std::variant<pid_t, TaskEnd> start_task(const Task& task, const os::Environment& on_its_node,
                                        const std::array<int, 3>& streams, bool has_own_session = true);

}  // namespace berth::slurm
