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
    for (const pid_t pid : all_pids()) {
        if (const auto& process = find(pid)) processes.push_back(*process);
    }
    return processes;
}

std::vector<Process> ProcessTable::children(pid_t parent) {
    std::vector<Process> found;
    if (const auto pids = children_of(parent)) {
        for (const pid_t pid : *pids) {
            if (const auto& process = find(pid)) found.push_back(*process);
        }
        return found;
    }
    if (!by_parent_) {
        by_parent_.emplace();
        for (const Process& process : all()) by_parent_->emplace(process.parent, process);
    }
    for (auto [child, end] = by_parent_->equal_range(parent); child != end; ++child) found.push_back(child->second);
    return found;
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

bool JobProcesses::leaves_out(const Process& process) const {
    return !includes_daemons_ && is_daemon(process);
}

std::vector<Process> JobProcesses::list() {
    ProcessTable table;
    std::vector<Process> pending = roots(table);
    std::vector<Process> members;
    std::set<pid_t> seen;
    while (!pending.empty()) {
        const Process process = std::move(pending.back());
        pending.pop_back();
        if (!seen.insert(process.pid).second || leaves_out(process)) continue;
        std::ranges::move(table.children(process.pid), std::back_inserter(pending));
        if (!process.dead) members.push_back(process);
    }
    return members;
}

JobCost JobProcesses::measure() {
    JobCost cost;
    int64_t ticks = 0;
    std::map<pid_t, Bytes> sizes;
    for (const Process& process : list()) {
        cost.pids.push_back(process.pid);
        ticks += process.cpu_ticks;
        cost.largest_process = std::max(cost.largest_process, sizes[process.pid] = memory_of(process.pid));
    }
    if (sizes.empty()) return cost;
    // Forked processes, such as a DataLoader's, share most of their pages, which must count only once.
    const auto is_large = [](const auto& entry) { return entry.second > 4 * mebibyte; };
    const bool may_share = std::ranges::count_if(sizes, is_large) > 1;
    Bytes memory = 0;
    for (const auto& [pid, size] : sizes) memory += may_share ? std::min(size, proportional_memory_of(pid)) : size;
    cost.memory = std::max(memory, cost.largest_process);
    cost.cpu_time = duration_of_ticks(ticks);
    return cost;
}

JobCost ProcessesInCgroup::measure() {
    JobCost cost{cgroup_.pids(), cgroup_.cpu_time(), cgroup_.memory()};
    for (const pid_t pid : cost.pids) cost.largest_process = std::max(cost.largest_process, memory_of(pid));
    return cost;
}

bool ProcessesInCgroup::is_root(const Process& process) const {
    const auto cgroup = Cgroup::of(process.pid);
    return cgroup && cgroup->directory() == cgroup_.directory();
}

std::vector<Process> ProcessesInCgroup::roots(ProcessTable& table) const {
    const std::vector<pid_t> pids = cgroup_.pids();
    const std::set<pid_t> members(pids.begin(), pids.end());
    std::vector<Process> topmost;
    for (const pid_t pid : members) {
        if (const auto& process = table.find(pid); process && !members.contains(process->parent))
            topmost.push_back(*process);
    }
    return topmost;
}

bool ProcessesUnderKeeper::has_only_daemons() const {
    const std::vector<Process> children = ProcessTable().children(keeper_);
    return !children.empty() && std::ranges::all_of(children, [&](const Process& child) { return leaves_out(child); });
}

std::vector<Process> OrphanedProcesses::roots(ProcessTable& table) const {
    std::vector<Process> topmost = table.all();
    std::erase_if(topmost, [&](const Process& process) {
        const auto& parent = table.find(process.parent);
        return !is_root(process) || (parent && is_root(*parent));
    });
    return topmost;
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
