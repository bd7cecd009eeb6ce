#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace berth::os {

// Marks a server or keeper. One that a job happened to start is no part of that job.
constexpr const char* daemon_variable = "BERTH_DAEMON";

struct Process {
    pid_t pid = 0;
    pid_t parent = 0;
    pid_t session = 0;
    int64_t start_ticks = 0;  // since boot; tells a process from a later one with its pid
    bool dead = false;        // a zombie with no thread left
    std::string name;
};

std::optional<Process> find_process(pid_t pid);
int64_t ticks_since_boot();

// `entry` is K=V.
bool started_with(pid_t pid, std::string_view entry);

// The living processes that are roots or descend from one, without berth's daemons and what is under them.
std::vector<pid_t> process_trees(const std::function<bool(const Process&)>& is_root);

// Sends the signal, and wakes stopped processes so that they can act on it.
void signal_all(const std::vector<pid_t>& pids, int signal);

// Asks Linux 6.12 and later to run this thread as soon as it wakes, rather than after a job's time slice. It gets no
// more CPU time, and its children do not inherit the wish.
void prefer_prompt_wake_ups();

// As a shell gives it: 128+N for a signal.
int exit_code_from(int wait_status);

}  // namespace berth::os
