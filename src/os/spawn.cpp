#include "os/spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "base/error.h"
#include "os/processes.h"

namespace berth::os {
namespace {

constexpr size_t most_output_kept = 16 * mebibyte;

// Reads both pipes to their ends; false if the time ran out first.
bool collect(const Pipe& out, const Pipe& err, Duration timeout, CommandResult& result) {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    std::array<pollfd, 2> pipes{{{out.read_end.get(), POLLIN}, {err.read_end.get(), POLLIN}}};
    const std::array<std::string*, 2> texts{&result.out, &result.err};
    while (pipes[0].fd >= 0 || pipes[1].fd >= 0) {
        const auto left = std::chrono::ceil<Duration>(deadline - std::chrono::steady_clock::now());
        if (left <= 0s) return false;
        if (poll(pipes.data(), pipes.size(), static_cast<int>(left.count())) <= 0) continue;
        for (size_t i = 0; i < pipes.size(); ++i) {
            if (pipes[i].revents != 0 && !read_some(pipes[i].fd, *texts[i])) pipes[i].fd = -1;
            if (texts[i]->size() > most_output_kept) return false;
        }
    }
    return true;
}

}  // namespace

int spawn(pid_t& pid, const char* program, const Strings& argv, const Environment& environment,
          const std::vector<int>& descriptors, bool has_own_session) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    std::vector<Fd> copies;  // out of the way of the numbers that are being assigned
    for (const int fd : descriptors) {
        copies.emplace_back(fcntl(fd, F_DUPFD_CLOEXEC, static_cast<int>(descriptors.size())));
        posix_spawn_file_actions_adddup2(&actions, copies.back().get(), static_cast<int>(copies.size()) - 1);
    }
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    // sigfillset() leaves out glibc's own two signals, which the child would then ignore.
    std::memset(&signals, 0xff, sizeof signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    const int flags = (has_own_session ? POSIX_SPAWN_SETSID : 0) | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
    posix_spawnattr_setflags(&attributes, static_cast<short>(flags));

    std::vector<RawText> arguments;
    for (const auto& argument : argv) arguments.push_back({argument});
    const auto entries = entries_of(environment);
    const int error =
        posix_spawnp(&pid, program, &actions, &attributes, c_strings(arguments).data(), c_strings(entries).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

std::optional<Path> find_program(const std::string& name, std::string_view search_path) {
    if (contains(name, '/')) return name;
    for (const Path directory : split(search_path, ":")) {
        std::error_code error;
        if (access((directory / name).c_str(), X_OK) == 0 && is_regular_file(directory / name, error))
            return directory / name;
    }
    return std::nullopt;
}

pid_t spawn_daemon(const Path& executable, const Strings& arguments, Environment environment,
                   const std::vector<int>& channels) {
    environment[daemon_variable] = "1";
    Strings argv{"berth"};
    std::ranges::copy(arguments, std::back_inserter(argv));
    const Fd nothing = open_file("/dev/null", O_RDWR);
    pid_t pid = 0;
    std::vector<int> descriptors(daemon_channel, nothing.get());
    std::ranges::copy(channels, std::back_inserter(descriptors));
    errno = spawn(pid, executable.c_str(), argv, environment, descriptors);
    if (errno != 0) fail_errno("start berth " + arguments.front());
    return pid;
}

void reap_in_background(pid_t child) try {
    std::thread([child] { TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0)); }).detach();
} catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): with no thread to be had, it stays a zombie
}

// pip moves a binary away before it installs the next, and the kernel's link follows it there.
const Path path_at_start = []() noexcept {
    std::error_code error;
    return std::filesystem::read_symlink(running_executable, error);
}();

Path own_executable() {
    std::string path = path_at_start;
    if (constexpr std::string_view replaced = " (deleted)"; path.ends_with(replaced)) {
        path.resize(path.size() - replaced.size());
    }
    return path;
}

std::string CommandResult::complaint() const {
    if (timed_out) return "it did not finish in time";
    // A program gives its error last.
    constexpr size_t longest = 2000;
    std::string words = join(split(trim(err).empty() ? out : err, "\n"), "; ");
    if (words.size() > longest) words.replace(0, words.size() - longest, "...");
    return words.empty() ? fmt::format("exit code {}", exit_code) : words;
}

CommandResult run_command(const Strings& argv, const Environment& environment, std::string_view input,
                          Duration timeout) {
    return run_command(argv, environment, file_in_memory(input), timeout);
}

CommandResult run_command(const Strings& argv, const Environment& environment, const Fd& input, Duration timeout) {
    Pipe out = make_pipe();
    Pipe err = make_pipe();
    pid_t pid = 0;
    const int error =
        spawn(pid, argv.at(0).c_str(), argv, environment, {input.get(), out.write_end.get(), err.write_end.get()});
    if (error != 0) return {.exit_code = 127, .err = fmt::format("cannot run {}: {}", argv[0], errno_text(error))};
    if (own_oom_adjustment() < 0) set_oom_adjustment(pid, 0);  // only berth itself is to be spared
    out.write_end = {};
    err.write_end = {};
    CommandResult result;
    result.timed_out = !collect(out, err, timeout, result);
    if (result.timed_out) kill(-pid, SIGKILL);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    result.exit_code = exit_code_from(status);
    return result;
}

BackgroundCommand::BackgroundCommand(const Strings& argv, const Environment& environment) {
    const Fd nothing = open_file("/dev/null", O_RDONLY);
    const Fd write_end = std::move(output_.write_end);
    errno = spawn(pid_, argv.at(0).c_str(), argv, environment, {nothing.get(), write_end.get(), write_end.get()});
    if (errno != 0) fail_errno("run " + argv[0]);
}

BackgroundCommand::~BackgroundCommand() {
    kill(-pid_, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

bool BackgroundCommand::has_printed_or_ended() const {
    pollfd output{output_.read_end.get(), POLLIN};
    return poll(&output, 1, 0) > 0;
}

}  // namespace berth::os
