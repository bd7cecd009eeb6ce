#pragma once

#include <sys/types.h>

#include <map>
#include <optional>

#include "base/units.h"
#include "os/environment.h"
#include "os/fd.h"

namespace berth::os {

// This very binary, even if its file has been replaced since.
constexpr const char* running_executable = "/proc/self/exe";

constexpr const char* keeper_process_name = "berth-keeper";

// Marks a server or keeper. On a personal server, one that a job happened to start is no part of that job.
constexpr const char* daemon_variable = "BERTH_DAEMON";

// Starts a program with default signals, and returns 0 or an errno. `descriptors` become its 0, 1, 2 and so on.
int spawn(pid_t& pid, const char* program, const Strings& argv, const Environment& environment,
          const std::vector<int>& descriptors, bool has_own_session = true);

std::optional<Path> find_program(const std::string& name, std::string_view search_path);

// Runs berth as a daemon in a session of its own. `channels` become its descriptors from 3 on, and its standard ones
// are /dev/null.
pid_t spawn_daemon(const Path& executable, const Strings& arguments, Environment environment,
                   const std::vector<int>& channels);

constexpr int daemon_channel = 3;

// Collects a child whenever it exits, without holding up the caller.
void reap_in_background(pid_t child);

// Where this binary is installed.
Path own_executable();

struct CommandResult {
    int exit_code = 0;  // 127 if it could not be started
    bool timed_out = false;
    std::string out;
    std::string err;

    bool ok() const { return exit_code == 0 && !timed_out; }

    // Why it failed, in its own words if it had any.
    std::string complaint() const;
};

// Runs a helper program to its end; at the time-out its process group is killed. It blocks.
CommandResult run_command(const Strings& argv, const Environment& environment, const Fd& input, Duration timeout);
CommandResult run_command(const Strings& argv, const Environment& environment, std::string_view input,
                          Duration timeout);

// A helper program that runs until this is destroyed.
class BackgroundCommand {
public:
    BackgroundCommand(const Strings& argv, const Environment& environment);
    BackgroundCommand(const BackgroundCommand&) = delete;
    BackgroundCommand& operator=(const BackgroundCommand&) = delete;
    ~BackgroundCommand();

    bool has_printed_or_ended() const;

private:
    Pipe output_ = make_pipe();
    pid_t pid_ = 0;
};

}  // namespace berth::os
