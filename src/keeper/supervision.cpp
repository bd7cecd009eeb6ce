#include "keeper/supervision.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "os/machine.h"
#include "os/processes.h"

namespace berth::keeper {
namespace {

constexpr Duration settling_time = 20ms;
constexpr Duration rescan_interval = 50ms;

// Whoever signals a whole machine or allocation may reach the job just before its keeper.
constexpr Duration sigterm_spread = 100ms;

// A job that fails this soon after its keeper got SIGTERM is taken to have gone down with its machine.
constexpr Duration shutdown_window = 90s;

// The keeper is a subreaper, so even a process that forked twice is still below it.
std::vector<pid_t> job_processes() {
    return os::process_trees([self = getpid()](const os::Process& process) { return process.parent == self; });
}

}  // namespace

Supervision::Supervision(const Assignment& job, Child child)
    : child_(std::move(child)), grace_(job.custody.grace), stops_on_sigterm_(job.stops_on_sigterm) {
    if (job.time) time_out_at_ = started_at_ + *job.time;
}

void Supervision::reap() {
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        if (pid == child_.pid) wait_status_ = status;
    }
    has_children_ = pid == 0;
}

void Supervision::terminate() {
    if (kill_at_) return;
    kill_at_ = Clock::now() + grace_;
    os::signal_all(job_processes(), SIGTERM);
}

void Supervision::stop(StopCause cause) {
    reap();
    if (!wait_status_ && !stopped_) stopped_ = cause;
    terminate();
}

void Supervision::note_sigterm() {
    sigterm_at_ = Clock::now();
    if (!stops_on_sigterm_) return;
    if (!stopped_) stopped_ = StopCause::shutdown;
    terminate();
}

void Supervision::hang_up() {
    child_.terminal = {};
    stop(StopCause::cancel);
}

bool Supervision::died_of_sigterm() const {
    return os::exit_code_from(wait_status_.value()) == 128 + SIGTERM;
}

std::optional<Outcome> Supervision::advance() {
    reap();
    const auto now = Clock::now();
    if (!settled_ && !wait_status_ && now >= started_at_ + settling_time) {
        settled_ = true;
        oom_kills_before_ = os::oom_kills();
    }
    if (time_out_at_ && now >= *time_out_at_) {
        time_out_at_.reset();
        stop(StopCause::timeout);
    }
    if (kill_at_ && now >= *kill_at_) os::signal_all(job_processes(), SIGKILL);
    if (!wait_status_) return std::nullopt;
    if (has_children_ && !job_processes().empty()) {
        terminate();
        return std::nullopt;
    }
    if (!stopped_ && !sigterm_at_ && died_of_sigterm()) {
        if (!linger_until_) linger_until_ = now + sigterm_spread;
        if (now < *linger_until_) return std::nullopt;
    }
    if (has_children_) reap();
    return outcome();
}

Supervision::Clock::time_point Supervision::next_deadline() const {
    const auto now = Clock::now();
    // A grandchild's death sends the keeper no signal, so a tree that is ending is looked at again and again.
    if (wait_status_ || (kill_at_ && now >= *kill_at_)) return now + rescan_interval;
    auto deadline = settled_ ? now + 24h : started_at_ + settling_time;
    for (const auto& other : {time_out_at_, kill_at_}) deadline = std::min(deadline, other.value_or(deadline));
    return deadline;
}

Outcome Supervision::outcome() const {
    const int status = wait_status_.value();
    Outcome outcome{.ending = WIFSIGNALED(status) ? Ending::signalled : Ending::exited,
                    .exit_code = os::exit_code_from(status),
                    .stopped = stopped_};
    if (WIFSIGNALED(status)) {
        outcome.detail = fmt::format("killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
    }
    if (stopped_ || outcome.exit_code == 0) return outcome;
    if (sigterm_at_ && Clock::now() - *sigterm_at_ < shutdown_window && died_of_sigterm()) {
        outcome.stopped = StopCause::shutdown;
    } else if (outcome.exit_code == 128 + SIGKILL && oom_kills_before_ && os::oom_kills() > *oom_kills_before_) {
        outcome.detail = "killed, most likely by the kernel's OOM killer: the machine ran out of memory while it ran";
    }
    return outcome;
}

}  // namespace berth::keeper
