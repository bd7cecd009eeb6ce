// One process that srun starts, on any node of its job.
#pragma once

#include <array>

#include "os/environment.h"
#include "transfer/bridge.h"

namespace berth::slurm {

struct Task {
    std::vector<RawText> argv;
    RawText directory;
    std::vector<RawText> set;  // these two are changes to the environment that the job has on the task's node
    Strings unset;
    std::vector<int> cards;                        // by position among the job's
    std::vector<RawText> first_nodes_directories;  // These are K=V, for each of `directory_variables`.
};
BOOST_DESCRIBE_STRUCT(Task, (), (argv, directory, set, unset, cards, first_nodes_directories))

// Each node has its own of these, while a script knows only those of the first.
inline constexpr std::array directory_variables{"BERTH_WORKSPACE", "BERTH_CHECKPOINT_DIR", "SLURM_TMPDIR"};

// A task's end, as it also travels between nodes: `signal` if one killed it, and its `exit_code` as a shell gives it.
using TaskEnd = transfer::Notice;

class TaskProcess {
public:
    // It changes this process's directory. A task that cannot start is told so on its stderr, and ends with the errno,
    // as in Slurm.
    TaskProcess(const Task& given, const os::Environment& on_its_node, const std::array<int, 3>& streams,
                bool has_own_session = true);

    void signal(int number);
    // It does not wait. A shell dies of SIGTERM at once, while the program under it may still save and print, so a task
    // that is being stopped lasts as long as its process group. Ask again soon while is_lingering().
    std::optional<TaskEnd> poll(bool is_being_stopped);
    bool is_lingering() const { return end_ && pid_ > 0; }

private:
    pid_t pid_ = 0;  // 0 once it is over
    bool has_own_session_;
    bool has_had_sigterm_ = false;
    std::optional<TaskEnd> end_;
};

// Slurm's own time from SIGTERM to SIGKILL.
constexpr Duration kill_wait = 30s;

}  // namespace berth::slurm
