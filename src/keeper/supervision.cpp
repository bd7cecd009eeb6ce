#include "keeper/supervision.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "keeper/last_line.h"
#include "os/job_processes.h"
#include "os/machine.h"

namespace berth::keeper {
namespace {

constexpr Duration settling_time = 20ms;

// What a job leaves behind gets this long to end by itself, as a `tee` or Python's resource tracker does.
constexpr Duration patience_with_leftovers = 2s;

constexpr Bytes searched_for_last_line = 32 * kibibyte;

// Whoever signals a whole machine or allocation may reach the job just before its keeper.
constexpr Duration sigterm_spread = 100ms;

// A job that fails this soon after its keeper got SIGTERM is taken to have gone down with its machine.
constexpr Duration shutdown_window = 90s;

JobNote note_on_leftovers(const std::vector<os::Process>& leftovers) {
    constexpr size_t most_named = 4;
    Strings names;
    for (const os::Process& process : leftovers) {
        if (names.size() < most_named) names.push_back(fmt::format("{} (pid {})", process.name, process.pid));
    }
    if (leftovers.size() > most_named) names.push_back(fmt::format("and {} more", leftovers.size() - most_named));
    return {NoteCode::leftovers_killed,
            fmt::format("berth killed what it left running: {}; to let that finish, leave out the & or end with `wait`",
                        join(names, ", "))};
}

}  // namespace

Supervision::Supervision(const Assignment& job, Child child)
    : child_(std::move(child)),
      grace_(job.record.grace),
      processes_(getpid(), job.record.ends_daemons),
      ends_daemons_(job.record.ends_daemons),
      stops_on_sigterm_(job.stops_on_sigterm) {
    set_time_limit(job.time);
}

void Supervision::reap() {
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        visitors_.erase(pid);
        if (pid == child_.pid) {
            for (const pid_t visitor : visitors_) kill(visitor, SIGTERM);
            wait_status_ = status;
            exited_at_ = Clock::now();
            end_leftovers_at_ = Clock::now() + patience_with_leftovers;
        }
        if (wait_status_ || termination_) next_scan_at_ = {};
    }
    has_children_ = pid == 0;
}

void Supervision::terminate() {
    next_scan_at_ = {};
    if (wait_status_) {
        end_leftovers_at_ = Clock::now();
    } else if (!termination_) {
        termination_.emplace(grace_);
    }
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
    child_.own_terminal.reset();
    stop(StopCause::cancel);
}

bool Supervision::died_of_sigterm() const {
    return os::exit_code_from(wait_status_.value()) == 128 + SIGTERM;
}

// Sends the signals that are due, and says whether any process is left. A list of processes can miss one that has just
// been forked, so that goes by the keeper's own children. A job that prints wakes its keeper all the time, so it looks
// only when something may have changed.
bool Supervision::look_after_processes(Clock::time_point now) {
    if (wait_status_ && !has_children_) return false;
    if (now < next_scan_at_) return true;
    if (wait_status_ && processes_.has_only_daemons()) return false;
    const std::vector<os::Process> processes = processes_.list();
    if (!termination_ && now >= end_leftovers_at_.value() && !processes.empty()) {
        if (!stopped_) child_.notes.push_back(note_on_leftovers(processes));
        termination_.emplace(grace_);
    }
    if (termination_) termination_->advance(processes);
    // This reaches even what forks faster than it can be listed.
    if (child_.cgroup && ends_daemons_ && termination_ && termination_->has_killed())
        child_.cgroup->write("cgroup.kill", "1");
    next_scan_at_ = wait_status_ ? now + rescan_interval : termination_->next_deadline();
    return true;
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
    if (child_.own_terminal) child_.own_terminal->step();
    if (child_.own_terminal && child_.own_terminal->is_abandoned()) hang_up();
    if (look_after_processes(now)) return std::nullopt;
    if (!stopped_ && !sigterm_at_ && died_of_sigterm()) {
        if (!linger_until_) linger_until_ = now + sigterm_spread;
        if (now < *linger_until_) return std::nullopt;
    }
    if (child_.own_terminal && !child_.own_terminal->finish(os::exit_code_from(wait_status_.value())) &&
        stopped_ != StopCause::cancel) {
        lingers_for_client_ = true;
        return std::nullopt;
    }
    if (has_children_) reap();
    Outcome result = outcome();
    if (child_.output) add_what_the_log_shows(result);
    return result;
}

Supervision::Clock::time_point Supervision::next_deadline() const {
    const auto for_terminal = child_.own_terminal ? child_.own_terminal->next_deadline() : Clock::time_point::max();
    if (lingers_for_client_) return for_terminal;
    if (linger_until_) return *linger_until_;
    const auto deadline = settled_ || wait_status_ ? Clock::now() + 24h : started_at_ + settling_time;
    return std::min(
        {deadline, for_terminal, time_out_at_.value_or(deadline), next_scan_at_, child_.results.value().next_poll()});
}

void Supervision::add_what_the_log_shows(Outcome& outcome) {
    Output& output = child_.output.value();
    output.copy();
    if (auto note = output.finish()) outcome.notes.push_back(std::move(*note));
    if (outcome.exit_code != 0 || outcome.stopped)
        outcome.last_line = last_telling_line(output.end_of_log(searched_for_last_line));
}

Outcome Supervision::outcome() const {
    const int status = wait_status_.value();
    Outcome outcome{.ending = WIFSIGNALED(status) ? Ending::signalled : Ending::exited,
                    .exit_code = os::exit_code_from(status),
                    .stopped = stopped_,
                    .outlasted_grace = stopped_ && termination_ && termination_->has_killed(),
                    .notes = child_.notes,
                    .lingered = std::chrono::floor<Duration>(Clock::now() - exited_at_)};
    if (WIFSIGNALED(status)) {
        outcome.detail = fmt::format("killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
    }
    if (stopped_ || outcome.exit_code == 0) return outcome;
    if (sigterm_at_ && Clock::now() - *sigterm_at_ < shutdown_window && died_of_sigterm()) {
        outcome.stopped = StopCause::shutdown;
    } else if (child_.cgroup) {
        outcome.out_of_memory = child_.cgroup->has_had_an_oom_kill();
        if (outcome.out_of_memory) outcome.peak_with_cache = child_.cgroup->read("memory.peak");
    } else if (outcome.exit_code == 128 + SIGKILL && oom_kills_before_ && os::oom_kills() > *oom_kills_before_) {
        outcome.detail = "killed, most likely by the kernel's OOM killer: the machine ran out of memory while it ran";
    }
    return outcome;
}

}  // namespace berth::keeper
