#include "keeper/spawn_job.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <set>

#include "os/environment.h"
#include "os/files.h"
#include "os/git.h"
#include "os/processes.h"

namespace berth::keeper {
namespace {

enum class Step { set_up, enter_directory, execute };

struct Failure {
    Step step = Step::set_up;
    int error = 0;
};

int stream_of(const Plan& plan, int number) {
    if (number == STDERR_FILENO && plan.err) return plan.err.get();
    return number == STDIN_FILENO || plan.job->terminal ? plan.in.get() : plan.out.get();
}

bool set_up_child(const Plan& plan) {
    sigset_t none;
    sigemptyset(&none);
    if (signal(SIGPIPE, SIG_DFL) == SIG_ERR || sigprocmask(SIG_SETMASK, &none, nullptr) != 0 || setsid() < 0)
        return false;
    for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
        if (dup2(stream_of(plan, fd), fd) < 0) return false;
    }
    if (plan.job->terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) != 0) return false;
    umask(static_cast<mode_t>(plan.job->umask.value_or(022)));
    if (rlimit files{}; plan.job->file_limit && getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = static_cast<rlim_t>(*plan.job->file_limit);
        setrlimit(RLIMIT_NOFILE, &files);
    }
    if (!plan.account) return true;
    const os::Account& account = *plan.account;
    return setgroups(account.groups.size(), account.groups.data()) == 0 && setgid(account.gid) == 0 &&
           setuid(account.uid) == 0;
}

[[noreturn]] void become_job(const Plan& plan, int failure_pipe) {
    Failure failure;
    if (set_up_child(plan)) {
        failure.step = Step::enter_directory;
        if (chdir(plan.job->cwd.bytes.c_str()) == 0) {
            failure.step = Step::execute;
            execvpe(plan.argv[0], plan.argv.data(), plan.environment.data());
        }
    }
    failure.error = errno;
    _exit(write(failure_pipe, &failure, sizeof failure) > 0 ? 127 : 126);
}

// vfork is quicker, but a child that becomes another user must not share the keeper's memory.
[[gnu::noinline]] pid_t fork_job(const Plan& plan, int failure_pipe) {
    // NOLINTNEXTLINE(bugprone-unsafe-functions): posix_spawn cannot change user, or say which step failed
    const pid_t pid = plan.account ? fork() : vfork();
    if (pid == 0) become_job(plan, failure_pipe);
    return pid;
}

os::Fd open_log(const RawText& name) {
    const os::Path path = name.bytes;
    constexpr int flags = O_WRONLY | O_CREAT | O_APPEND;
    os::Fd log = os::open_file(path, flags);
    if (!log && errno == ENOENT) {
        os::make_directory(path.parent_path());
        log = os::open_file(path, flags);
    }
    if (!log) fail_errno("create the log " + name.bytes);
    return log;
}

// A terminal's name is reused once its client is gone.
os::Fd open_terminal(const Terminal& terminal, const std::optional<os::Account>& account) {
    const auto client = os::find_process(terminal.client_pid);
    if (!client || client->dead || client->start_ticks != terminal.client_start_ticks) return {};
    const os::BorrowedRights rights(account);
    os::Fd opened = os::open_file(terminal.path, O_RDWR | O_NOCTTY);
    return isatty(opened.get()) == 1 ? std::move(opened) : os::Fd();
}

void hand_over_files(const Plan& plan) {
    const auto& owner = plan.account;
    for (const os::Fd* log : {&plan.out, &plan.err}) {
        if (!*log) continue;
        // A database that was put back by hand gives out ids again.
        if (lseek(log->get(), 0, SEEK_END) > 0 && ftruncate(log->get(), 0) != 0) fail_errno("empty an old log");
        // The job owns it, so that it can open /dev/stdout.
        if (owner && fchown(log->get(), owner->uid, owner->gid) != 0) fail_errno("give the user the log");
    }
    const std::string& directory = plan.job->custody.checkpoint_directory.bytes;
    if (owner && lchown(directory.c_str(), owner->uid, owner->gid) != 0) fail_errno("give the user " + directory);
}

std::vector<char*> environment_of(const Assignment& job) {
    std::set<std::string_view> added;
    const auto name_of = [](std::string_view entry) { return entry.substr(0, entry.find('=')); };
    for (const RawText& entry : job.environment) added.insert(name_of(entry.bytes));
    std::vector<char*> entries = os::c_strings(job.inherited.value());
    std::erase_if(entries, [&](const char* entry) { return entry == nullptr || added.contains(name_of(entry)); });
    std::ranges::copy(os::c_strings(job.environment), std::back_inserter(entries));
    return entries;
}

// execvpe searches the caller's PATH, not the one that it passes on.
void adopt_path_of(const Plan& plan) {
    const auto path = std::find_if(plan.environment.begin(), plan.environment.end() - 1,
                                   [](std::string_view entry) { return entry.starts_with("PATH="); });
    setenv("PATH", *path == nullptr ? "/usr/local/bin:/usr/bin:/bin" : *path + 5, 1);
}

Outcome refusal(Reason reason, std::string detail) {
    return {.ending = Ending::refused, .refusal = reason, .detail = std::move(detail)};
}

Outcome outcome_of(Failure failure, const Assignment& job) {
    const std::string cause = errno_text(failure.error);
    if (failure.step == Step::set_up) return worker_fault("cannot set up the job's process: " + cause);
    if (failure.step == Step::enter_directory) {
        return refusal(Reason::no_directory, fmt::format("cannot enter the directory {}: {}", job.cwd.bytes, cause));
    }
    const std::string& program = job.argv.front().bytes;
    std::string hint;
    if (failure.error == ENOENT && contains(program, ' ')) {
        hint = "; to run a shell command line, add --shell";
    } else if (failure.error == ENOENT && contains(program, '=')) {
        hint = "; to set a variable, use --env";
    } else if (failure.error == ENOENT && !contains(program, '/')) {
        hint = "; it is not on the job's PATH (one in its directory needs ./ before it)";
    } else if (failure.error == EACCES) {
        hint = "; make it executable, or put its interpreter before it";
    }
    return {.ending = Ending::launch_error,
            .exit_code = failure.error == ENOENT ? 127 : 126,
            .detail = fmt::format("cannot run '{}': {}{}", program, cause, hint)};
}

}  // namespace

Outcome worker_fault(const std::string& detail) {
    return refusal(Reason::worker_fault, detail);
}

std::variant<Plan, Outcome> plan_job(const Assignment& job) try {
    Plan plan{.job = &job, .argv = os::c_strings(job.argv), .environment = environment_of(job)};
    if (!job.user.empty()) {
        plan.account = os::find_account(job.user);
        if (!plan.account) return refusal(Reason::no_user, fmt::format("it has no user named {}", job.user));
        if (plan.account->uid == geteuid()) plan.account.reset();
    }
    plan.in = job.terminal ? open_terminal(*job.terminal, plan.account) : os::open_file("/dev/null", O_RDONLY);
    if (job.terminal && !plan.in) return Outcome{.ending = Ending::launch_error, .stopped = StopCause::cancel};
    if (!job.terminal) plan.out = open_log(job.out_log);
    if (!job.terminal && !job.err_log.bytes.empty()) plan.err = open_log(job.err_log);
    os::make_directory(job.custody.checkpoint_directory.bytes);
    if (job.in_git_checkout) {
        const os::BorrowedRights rights(plan.account);
        plan.commit = os::checked_out_commit(job.cwd.bytes);
    }
    adopt_path_of(plan);
    return plan;
} catch (const Error& error) {
    return worker_fault(error.what());
}

std::variant<Child, Outcome> spawn_job(Plan plan) try {
    const Assignment& job = *plan.job;
    hand_over_files(plan);
    os::Pipe failures = os::make_pipe();
    const pid_t pid = fork_job(plan, failures.write_end.get());
    if (pid < 0) fail_errno("start a process");
    failures.write_end = {};
    Failure failure;
    if (TEMP_FAILURE_RETRY(read(failures.read_end.get(), &failure, sizeof failure)) <= 0) {
        return Child{pid, std::move(plan.commit), job.terminal ? std::move(plan.in) : os::Fd()};
    }
    waitpid(pid, nullptr, 0);
    Outcome outcome = outcome_of(failure, job);
    if (outcome.ending == Ending::launch_error) {
        os::write_all(stream_of(plan, STDERR_FILENO), fmt::format("berth: {}\n", printable(outcome.detail)));
    }
    return outcome;
} catch (const Error& error) {
    return worker_fault(error.what());
}

}  // namespace berth::keeper
