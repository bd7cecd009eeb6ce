#include "os/processes.h"

#include <linux/sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <ctime>
#include <map>

#include "base/error.h"
#include "os/files.h"
#include "os/spawn.h"

namespace berth::os {
namespace {

// The variable alone would let any job escape, so the program must be berth too. After an upgrade it is a new file.
bool is_daemon(const Process& process) {
    if (!started_with(process.pid, fmt::format("{}=1", daemon_variable))) return false;
    std::error_code error;
    const Path program = fmt::format("/proc/{}/exe", process.pid);
    const bool is_berth = std::filesystem::equivalent(program, running_executable, error) ||
                          std::filesystem::equivalent(program, own_executable(), error);
    const std::string words = read_file(fmt::format("/proc/{}/cmdline", process.pid)).value_or("");
    using namespace std::string_view_literals;
    return is_berth && (words.starts_with("berth\0server\0--detached\0"sv) || words.starts_with("berth\0keeper\0"sv));
}

}  // namespace

std::optional<Process> find_process(pid_t pid) {
    const auto stat = read_file(fmt::format("/proc/{}/stat", pid));
    if (!stat) return std::nullopt;
    // The name is in brackets, and may itself hold spaces and brackets.
    const size_t open = stat->find('(');
    const size_t close = stat->rfind(')');
    if (close == std::string::npos) return std::nullopt;
    const Strings fields = split(stat->substr(close + 1), " ");
    if (fields.size() < 20) return std::nullopt;
    const auto field = [&](size_t number_in_proc_5) { return to_integer(fields[number_in_proc_5 - 3]).value_or(0); };
    return Process{.pid = pid,
                   .parent = static_cast<pid_t>(field(4)),
                   .session = static_cast<pid_t>(field(6)),
                   .start_ticks = field(22),
                   .dead = (fields[0] == "Z" || fields[0] == "X") && field(20) <= 1,
                   .name = stat->substr(open + 1, close - open - 1)};
}

int64_t ticks_since_boot() {
    timespec now{};
    clock_gettime(CLOCK_BOOTTIME, &now);
    const int64_t per_second = sysconf(_SC_CLK_TCK);
    return now.tv_sec * per_second + now.tv_nsec * per_second / 1'000'000'000;
}

bool started_with(pid_t pid, std::string_view entry) {
    const std::string entries = '\0' + read_file(fmt::format("/proc/{}/environ", pid)).value_or("");
    return entries.find('\0' + std::string(entry) + '\0') != std::string::npos;
}

std::vector<pid_t> process_trees(const std::function<bool(const Process&)>& is_root) {
    std::multimap<pid_t, Process> children;
    std::vector<Process> pending;
    for (const auto& name : list_directory("/proc")) {
        const auto pid = to_integer(name);
        const auto process = pid ? find_process(static_cast<pid_t>(*pid)) : std::nullopt;
        if (!process) continue;
        if (is_root(*process)) {
            pending.push_back(*process);
        } else {
            children.emplace(process->parent, *process);
        }
    }
    std::vector<pid_t> members;
    while (!pending.empty()) {
        const Process process = std::move(pending.back());
        pending.pop_back();
        if (is_daemon(process)) continue;
        if (!process.dead) members.push_back(process.pid);
        while (auto child = children.extract(process.pid)) pending.push_back(std::move(child.mapped()));
    }
    return members;
}

void signal_all(const std::vector<pid_t>& pids, int signal) {
    for (const pid_t pid : pids) kill(pid, signal);
    for (const pid_t pid : pids) kill(pid, SIGCONT);
}

void prefer_prompt_wake_ups() {
    // The kernel's sched_attr, which glibc declares only from 2.41.
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attributes{};
    // Under a negative nice value, the reset would take that from the jobs too.
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
    if (attributes.policy != SCHED_OTHER || attributes.nice < 0) return;
    attributes.flags = SCHED_FLAG_RESET_ON_FORK;
    attributes.slice_ns = 100'000;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

int exit_code_from(int wait_status) {
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

}  // namespace berth::os
