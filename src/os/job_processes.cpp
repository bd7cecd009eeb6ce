#include "os/job_processes.h"

#include "base/error.h"
#include "os/files.h"
#include "os/spawn.h"

namespace berth::os {
namespace {

// Parents that were read at different moments could form a ring.
constexpr int most_ancestors = 1024;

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

const std::optional<Process>& ProcessTable::find(pid_t pid) {
    const auto [entry, is_new] = known_.try_emplace(pid);
    if (is_new) entry->second = find_process(pid);
    return entry->second;
}

std::vector<Process> ProcessTable::all() {
    std::vector<Process> processes;
    for (const auto& name : list_directory("/proc")) {
        const auto pid = to_integer(name);
        if (const auto process = pid ? find(static_cast<pid_t>(*pid)) : std::nullopt) processes.push_back(*process);
    }
    return processes;
}

std::optional<int> JobProcesses::depth_of(const Process& process, ProcessTable& table) const {
    const Process* ancestor = &process;
    for (int depth = 0; depth < most_ancestors; ++depth) {
        if (is_root(*ancestor)) return depth;
        const auto& parent = table.find(ancestor->parent);
        if (!parent) break;
        ancestor = &*parent;
    }
    return std::nullopt;
}

std::vector<Process> JobProcesses::list() {
    std::multimap<pid_t, Process> children;
    std::map<pid_t, Process> roots;
    for (const Process& process : ProcessTable().all()) {
        children.emplace(process.parent, process);
        if (is_root(process)) roots.emplace(process.pid, process);
    }
    std::vector<Process> pending;
    for (const auto& [pid, root] : roots) {
        if (!roots.contains(root.parent)) pending.push_back(root);
    }
    std::vector<Process> members;
    std::set<pid_t> seen;
    while (!pending.empty()) {
        const Process process = std::move(pending.back());
        pending.pop_back();
        if (!seen.insert(process.pid).second || is_daemon(process)) continue;
        while (auto child = children.extract(process.pid)) pending.push_back(std::move(child.mapped()));
        if (!process.dead) members.push_back(process);
    }
    return members;
}

std::vector<Process> OrphanedProcesses::list() {
    // A pid is not reused while a session bears it, so the session is the job's unless a younger process leads it.
    const auto leader = leader_ ? find_process(*leader_) : std::nullopt;
    if (leader && leader->start_ticks > leader_ticks_) leader_.reset();
    std::vector<Process> processes = JobProcesses::list();
    for (const Process& process : processes) known_.insert(process.identity());
    return processes;
}

bool OrphanedProcesses::is_root(const Process& process) const {
    return process.session == leader_ || known_.contains(process.identity()) || started_with(process.pid, mark_);
}

}  // namespace berth::os
