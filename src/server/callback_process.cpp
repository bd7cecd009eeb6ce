#include "server/callback_process.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/variables.h"
#include "base/json_mapping.h"
#include "os/files.h"
#include "os/spawn.h"
#include "os/unix_socket.h"
#include "worker/login_environment.h"

namespace berth::server {

namespace {

constexpr int report_channel = os::daemon_channel;
constexpr int order_channel = os::daemon_channel + 1;
constexpr Duration time_for_a_callback = 10min;
constexpr size_t longest_trouble = 300;

// Returns what went wrong, or nothing.
std::string make_call(const CallbackOrder& order) try {
    const core::Callback& callback = order.callback;
    const auto account = os::account_to_become(order.account);
    if (account && !os::become(*account)) fail_errno("become " + order.account);
    os::Environment environment =
        callback.worker_env ? worker::login_environment(!account) : os::environment_from(callback.context.environment);
    for (const auto& [name, value] : os::environment_from(callback.context.overrides)) environment[name] = value;
    api::remove_own_variables(environment);
    environment["BERTH_EVENT"] = callback.event;
    environment["BERTH_IDS"] = format_ids({callback.ids});
    environment["BERTH_MESSAGE"] = callback.message;
    umask(static_cast<mode_t>(callback.context.umask.value_or(022)));
    // A submitter on another machine may have a directory that this one lacks.
    for (const std::string& directory : {callback.cwd.bytes, environment["HOME"], std::string("/")}) {
        environment["PWD"] = directory;
        if (chdir(directory.c_str()) == 0) break;
    }
    Strings argv = split(os::exists("/bin/bash") ? bash_command : "/bin/sh", " ");
    argv.insert(argv.end(), {"-c", callback.command.bytes});
    const os::CommandResult result = os::run_command(argv, environment, order.input, time_for_a_callback);
    if (result.timed_out) return fmt::format("it was killed after {}", format_duration(time_for_a_callback));
    const Strings lines = split(result.err, "\r\n");
    return result.ok() ? "" : fmt::format("exit code {}{}", result.exit_code, lines.empty() ? "" : ": " + lines.back());
} catch (const Error& error) {
    return error.what();
}

}  // namespace

os::Fd start_callback_process(const CallbackOrder& order) {
    const os::Fd text = os::file_in_memory(to_compact_json(order));
    auto [ours, theirs] = os::socket_pair();
    os::reap_in_background(
        os::spawn_daemon(os::running_executable, {"callback"}, os::own_environment(), {theirs.get(), text.get()}));
    return std::move(ours);
}

// The marker holds a `+` once the command has been started, and then a line with what became of it.
int run_callback_process() {
    os::close_from(order_channel + 1);
    if (fcntl(report_channel, F_SETFD, FD_CLOEXEC) != 0) fail(Fault::usage, "only a server starts a callback");
    prctl(PR_SET_NAME, "berth-callback");
    const auto order = from_json<CallbackOrder>(os::read_all(os::Fd(order_channel).get()));
    const os::Path path = order.marker.bytes;
    os::make_directory(path.parent_path());
    const os::Fd marker = os::open_file(path, O_RDWR | O_CREAT);
    // An earlier server's process for the same call holds the lock until it has finished.
    if (!marker || flock(marker.get(), LOCK_EX) != 0) fail_errno("lock " + path.string());
    std::string record = os::read_all(marker.get());
    if (record.empty()) {
        if (!os::write_all(marker.get(), "+") || fsync(marker.get()) != 0) fail_errno("write " + path.string());
        record = printable(make_call(order).substr(0, longest_trouble)) + '\n';
        os::write_all(marker.get(), record);
    } else {
        record = record.ends_with('\n') ? record.substr(1) : "it was interrupted\n";
    }
    os::write_all(report_channel, record);
    return 0;
}

}  // namespace berth::server
