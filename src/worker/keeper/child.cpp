#include "worker/keeper/child.h"

#include <fcntl.h>
#include <unistd.h>

#include <span>

#include "model/results.h"
#include "os/files.h"
#include "os/git.h"
#include "os/processes.h"
#include "os/users.h"
#include "snapshot/named_files.h"

namespace berth::keeper {
namespace {

// It is empty if the client is known to be gone.
os::Fd open_terminal(const Terminal& terminal, Child& child) {
    if (terminal.client_pid > 0) {
        const auto client = os::find_process(terminal.client_pid);
        if (!client || client->dead || client->start_ticks != terminal.client_start_ticks) return {};
    }
    os::Pty pty = os::open_pty({terminal.rows, terminal.columns});
    child.own_terminal.emplace(std::move(pty.master), terminal);
    return std::move(pty.slave);
}

os::Fd open_input(const Assignment& job, Child& child) {
    if (!job.takes_input) return os::open_file("/dev/null", O_RDONLY);
    os::Pipe pipe = os::make_pipe();
    child.input.emplace(std::move(pipe.write_end));
    return std::move(pipe.read_end);
}

// The job's user must be able to open /dev/stdin and /dev/stdout.
void hand_over_streams(const Assignment& job, const Streams& streams, const os::Account& owner) {
    for (const int fd : std::span(streams.standard).subspan(job.takes_input ? 0 : 1)) {
        if (fchown(fd, owner.uid, owner.gid) != 0) fail_errno("give the user a pipe or a terminal");
    }
}

// Without its environment, the job would run under the next Python on its PATH, and might well succeed.
std::optional<std::string> lack_of_python(const Assignment& job, const std::optional<os::Account>& account) {
    const os::BorrowedRights rights(job.context.needed_pythons.empty() ? std::nullopt : account);
    for (const RawText& path : job.context.needed_pythons) {
        if (os::exists(os::Path(job.cwd.bytes) / path.bytes) || !os::exists(job.cwd.bytes)) continue;
        return fmt::format(
            "it lacks {}, of the Python environment that the job was submitted with; --worker-env starts "
            "from the worker's own",
            path.bytes);
    }
    return std::nullopt;
}

std::variant<Child, Outcome> start_program(const Assignment& job, const Streams& streams, Child child) {
    auto started = execute(job, streams, child.cgroup.get());
    if (auto* outcome = std::get_if<Outcome>(&started)) {
        if (outcome->ending == Ending::launch_error && child.output) child.output->say(outcome->detail);
        return std::move(*outcome);
    }
    child.execution = std::get<0>(std::move(started));
    if (child.output) child.output->close_job_ends();
    return child;
}

}  // namespace

std::variant<Child, Outcome> start_child(const Assignment& job) try {
    std::optional<os::Account> account;
    if (const std::string& user = job.record.user; !user.empty()) {
        account = os::find_account(user);
        if (!account) return refusal(Reason::no_user, fmt::format("it has no user named {}", user));
        if (account->uid == geteuid()) account.reset();
    }
    if (auto lack = lack_of_python(job, account)) return refusal(Reason::no_directory, std::move(*lack));
    Child child{.account = account};
    const os::Fd in = job.context.terminal ? open_terminal(*job.context.terminal, child) : open_input(job, child);
    if (job.context.terminal && !in) return Outcome{.ending = Ending::launch_error, .stopped = StopCause::cancel};
    Streams streams{{in.get(), in.get(), in.get()}, job.context.terminal.has_value()};
    if (!job.context.terminal) {
        const Output& output = child.output.emplace(job);
        streams.standard = {in.get(), output.job_end(STDOUT_FILENO), output.job_end(STDERR_FILENO)};
    }
    os::make_directory_for(account, job.record.checkpoint_directory.bytes);
    child.results.emplace(os::Path(job.record.checkpoint_directory.bytes) / results_file(job.rank()), account, job);
    if (job.attempt > 1) child.results->remove();
    if (job.output && child.output) {
        const os::BorrowedRights rights(account);
        if (const auto cause = child.output->copy_to(job)) {
            child.output->say(*cause);
            return launch_error(126, *cause);
        }
    }
    if (child.output) child.output->add(job.prepared.setup_output.bytes);
    if (!job.record.cgroup.bytes.empty()) child.cgroup = std::make_unique<JobCgroup>(job);
    if (account) hand_over_streams(job, streams, *account);
    {
        const os::BorrowedRights rights(account);
        if (job.in_git_checkout)
            child.commit = os::checked_out_commit(job.cwd.bytes, account ? std::nullopt : variable_of(job, "PATH"));
        child.changed_files = snapshot::changed_files(job.context.named_files, job.command, job.cwd.bytes);
    }
    return start_program(job, streams, std::move(child));
} catch (const Error& error) {
    return worker_fault(error.what());
}

}  // namespace berth::keeper
