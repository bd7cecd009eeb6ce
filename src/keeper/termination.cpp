#include "keeper/termination.h"

#include <unistd.h>

#include <csignal>

namespace berth::keeper {
namespace {

bool may_want_to_save(const os::Process& process) {
    return process.catches_sigterm && !os::is_shell(process.pid);
}

}  // namespace

Termination::Termination(Duration grace) : half_time_(Clock::now() + grace / 2), kill_at_(Clock::now() + grace) {}

void Termination::advance(const std::vector<os::Process>& processes) {
    const auto now = Clock::now();
    if (now >= kill_at_) {
        has_killed_ = has_killed_ || !processes.empty();
        return os::signal_all(processes, SIGKILL);
    }
    Identities spared_before = std::exchange(helpers_, {});
    spared_before.insert(readers_.begin(), readers_.end());
    if (now < half_time_) {
        spare_readers(processes, spare_helpers(processes));
    } else {
        readers_.clear();
    }
    // What a shell starts after its SIGTERM is the clean-up that its trap asks for, and is left to finish.
    std::set<pid_t> cleaning_up;
    std::vector<os::Process> due;
    for (const os::Process& process : processes) {
        const auto identity = process.identity();
        if (signalled_.contains(identity)) {
            if (os::is_shell(process.pid)) cleaning_up.insert(process.pid);
        } else if (cleaning_up.contains(process.parent) && !spared_before.contains(identity)) {
            cleaning_up.insert(process.pid);
        } else if (!helpers_.contains(identity) && !readers_.contains(identity)) {
            due.push_back(process);
        }
    }
    for (const os::Process& process : due) signalled_.insert(process.identity());
    os::signal_all(due, SIGTERM);
}

// Returns the programs that may be saving, and their helpers.
std::set<pid_t> Termination::spare_helpers(const std::vector<os::Process>& processes) {
    std::set<pid_t> saving;
    for (const os::Process& process : processes) {
        const bool is_helper = saving.contains(process.parent);
        if (is_helper) helpers_.insert(process.identity());
        if (is_helper || may_want_to_save(process)) saving.insert(process.pid);
    }
    return saving;
}

// A reader stays spared after its writer has exited, since it then passes on what is left and ends by itself.
void Termination::spare_readers(const std::vector<os::Process>& processes, const std::set<pid_t>& writers) {
    std::set<ino_t> pipes;
    const auto add_output_of = [&](pid_t pid) {
        for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
            if (const auto pipe = os::pipe_at(pid, fd)) pipes.insert(*pipe);
        }
    };
    for (const pid_t writer : writers) add_output_of(writer);
    // Each round follows a pipeline at least one stage further.
    for (size_t known = 0; std::exchange(known, pipes.size()) < pipes.size();) {
        for (const os::Process& process : processes) {
            const auto input = writers.contains(process.pid) ? std::nullopt : os::pipe_at(process.pid, STDIN_FILENO);
            if (!input || !pipes.contains(*input)) continue;
            readers_.insert(process.identity());
            add_output_of(process.pid);
        }
    }
}

Termination::Clock::time_point Termination::next_deadline() const {
    const auto now = Clock::now();
    if (now >= kill_at_ || !helpers_.empty()) return now + rescan_interval;
    return now < half_time_ || !readers_.empty() ? half_time_ : kill_at_;
}

}  // namespace berth::keeper
