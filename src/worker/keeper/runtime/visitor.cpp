#include "worker/keeper/runtime/visitor.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/json_mapping.h"
#include "os/json_lines.h"
#include "os/network.h"
#include "os/processes.h"
#include "os/pty.h"
#include "os/signals.h"
#include "os/spawn.h"
#include "os/users.h"
#include "transfer/bridge.h"
#include "worker/keeper/container/own_program.h"
#include "worker/keeper/runtime/process.h"

namespace berth::keeper {

struct VisitorTask {
    Assignment job;
    api::Visit visit;
};
BOOST_DESCRIBE_STRUCT(VisitorTask, (), (job, visit))

namespace {

using transfer::AtEnd;
using transfer::Lane;

constexpr int task_descriptor = os::daemon_channel;
constexpr int stream_descriptor = os::daemon_channel + 1;
// Both together are less than the keeper's patience with what a job leaves behind.
constexpr Duration time_after_hang_up = 700ms;
constexpr Duration time_for_last_words = 700ms;

class Visitor {
public:
    explicit Visitor(VisitorTask task) : job_(std::move(task.job)), visit_(std::move(task.visit)) {}

    void run() {
        try {
            enter_job();
            visit_.exec ? execute(*visit_.exec) : forward(visit_.port.value());
        } catch (const Error& error) {
            bridge_.finish({.error = error.what()});
        }
        while (!bridge_.has_sent_all() && Clock::now() < leave_by_) step();
    }

private:
    using Clock = std::chrono::steady_clock;

    void enter_job() const {
        // The buffers of forwarded connections are not to count against the job's memory.
        if (const std::string& cgroup = job_.record.cgroup.bytes;
            visit_.exec && !cgroup.empty() && !os::Cgroup(cgroup).write("cgroup.procs", "0"))
            fail_errno("enter the job's cgroup");
        if (job_.oom_adjustment) os::set_oom_adjustment(getpid(), *job_.oom_adjustment);
        if (const auto account = os::account_to_become(job_.record.user); account && !os::become(*account))
            fail_errno("become " + job_.record.user);
    }

    bool job_is_ending() const { return leave_by_ != Clock::time_point::max(); }

    std::vector<transfer::Notice> step() {
        const bool is_pressed = job_is_ending() || kill_at_;
        bridge_.wait(signals_.descriptor(), is_pressed ? 20ms : -1ms);
        if (contains(signals_.take(), SIGTERM) && !job_is_ending())
            leave_by_ = Clock::now() + time_after_hang_up + time_for_last_words;
        return bridge_.step();
    }

    void forward(int wanted) {
        const int port = wanted == 0 ? job_.record.port : wanted;
        const os::Fd connection = os::connect_to_loopback(port);
        if (!connection) fail_errno(fmt::format("reach port {} of job {}", port, job_.id.job));
        os::tune_for_conversation(connection.get());
        fcntl(connection.get(), F_SETFL, O_NONBLOCK);
        bridge_.send_from(connection.get(), Lane::main);
        bridge_.deliver_to(connection.get(), Lane::main, AtEnd::shut_down);
        bridge_.tell({.is_open = true});
        const auto expects_more = [&] { return bridge_.is_cut() ? !bridge_.has_delivered_all() : bridge_.has_sinks(); };
        while (expects_more() && Clock::now() < leave_by_) step();
    }

    void execute(const api::ExecRequest& request) {
        // The terminal and the pipes come first, since input may follow at once on the client's answer.
        std::array<os::Fd, 3> streams = request.terminal ? open_terminal() : open_pipes();
        bridge_.tell({.is_open = true});
        std::vector<transfer::Notice> notices;
        while (notices.empty()) {
            if (bridge_.is_cut() || job_is_ending()) fail(Fault::refused, "job {} has ended", job_.id.job);
            notices = step();
        }
        os::set_window_size(master_.get(), {notices.front().rows, notices.front().columns});
        job_.command = request.command;
        job_.shell = false;
        if (!request.terminal.value_or("").empty())
            job_.environment.insert(job_.environment.begin(), {"TERM=" + *request.terminal});
        const auto end_of = [&](size_t fd) { return streams.at(request.terminal ? 0 : fd).get(); };
        job_.record.user.clear();  // This process is that user by now.
        const auto started = start_process(job_, {{end_of(0), end_of(1), end_of(2)}, request.terminal.has_value()});
        streams = {};
        if (const auto* failure = std::get_if<Outcome>(&started))
            return bridge_.finish({.exit_code = failure->exit_code, .error = failure->detail});
        const int exit_code = see_through(std::get<StartedProcess>(started).pid, std::move(notices));
        bridge_.finish(
            {.exit_code = exit_code, .error = job_is_ending() ? fmt::format("job {} has ended", job_.id.job) : ""});
    }

    std::array<os::Fd, 3> open_terminal() {
        os::Pty pty = os::open_pty({});
        master_ = std::move(pty.master);
        bridge_.send_from(master_.get(), Lane::main);
        bridge_.deliver_to(master_.get(), Lane::main, AtEnd::type_end_of_file);
        return {std::move(pty.slave)};
    }

    std::array<os::Fd, 3> open_pipes() {
        std::array pipes{os::make_pipe(), os::make_pipe(), os::make_pipe()};
        fcntl(pipes[0].write_end.get(), F_SETFL, O_NONBLOCK);
        bridge_.deliver_to(pipes[0].write_end.get(), Lane::main);
        bridge_.send_from(pipes[1].read_end.get(), Lane::main);
        bridge_.send_from(pipes[2].read_end.get(), Lane::errors);
        return {std::move(pipes[0].read_end), std::move(pipes[1].write_end), std::move(pipes[2].write_end)};
    }

    // Returns its exit code.
    int see_through(pid_t command, std::vector<transfer::Notice> notices) {
        int status = 0;
        for (; waitpid(command, &status, WNOHANG) == 0; notices = step()) {
            for (const transfer::Notice& notice : notices) {
                os::set_window_size(master_.get(), {notice.rows, notice.columns});
                if (notice.signal > 0) kill(-command, notice.signal);
            }
            if (!kill_at_ && (bridge_.is_cut() || job_is_ending())) {
                kill(-command, SIGHUP);
                kill_at_ = Clock::now() + time_after_hang_up;
            }
            if (kill_at_ && Clock::now() >= *kill_at_) kill(-command, SIGKILL);
        }
        if (kill_at_) kill(-command, SIGKILL);
        return os::exit_code_from(status);
    }

    Assignment job_;
    api::Visit visit_;
    os::SignalQueue signals_{{SIGCHLD, SIGTERM}};
    transfer::Bridge bridge_{os::Fd(stream_descriptor)};
    os::Fd master_;
    std::optional<Clock::time_point> kill_at_;
    Clock::time_point leave_by_ = Clock::time_point::max();
};

}  // namespace

pid_t start_visitor(const Assignment& job, const api::Visit& visit, const os::Fd& stream) {
    const os::Fd task = os::file_in_memory(to_compact_json(VisitorTask{job, visit}) + '\n');
    // In a container, the running executable is the loader.
    Strings arguments = job.container ? arguments_of_loader() : Strings();
    arguments.emplace_back("visitor");
    return os::spawn_daemon(os::running_executable, arguments, os::own_environment(), {task.get(), stream.get()});
}

int run_visitor() {
    os::close_from(stream_descriptor + 1);
    if (fcntl(stream_descriptor, F_SETFD, FD_CLOEXEC) != 0) fail(Fault::usage, "only a keeper starts a visitor");
    prctl(PR_SET_NAME, "berth-visitor");
    const std::string task = os::read_all(os::Fd(task_descriptor).get());
    Visitor(from_json<VisitorTask>(task)).run();
    return 0;
}

}  // namespace berth::keeper
