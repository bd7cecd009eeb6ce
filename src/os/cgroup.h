#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "base/units.h"
#include "os/fd.h"

namespace berth::os {

// One control group of version 2. Only write to one that has been delegated to berth.
class Cgroup {
public:
    explicit Cgroup(Path directory) : directory_(std::move(directory)) {}

    // Nothing unless the machine has version 2 alone.
    static std::optional<Cgroup> of(pid_t pid);

    const Path& directory() const { return directory_; }

    // False on failure, with the cause in errno.
    bool write(const char* file, const std::string& value) const;

    // The one number in the file, or with `key`, the number on that key's line.
    std::optional<int64_t> read(const char* file, std::string_view key = {}) const;

    // Those in it, but not in the groups below it.
    std::vector<pid_t> pids() const;

    // What cannot be given back without loss: all but the page cache.
    std::optional<Bytes> memory() const;
    std::optional<Duration> cpu_time() const;

    // Whether the kernel, or systemd-oomd, has killed a process in it for lack of memory.
    bool has_had_an_oom_kill() const;

    // On memory or CPUs.
    bool has_limits() const;

    // Like fork(), but the child is born in this group. Moving it there afterwards would take many milliseconds.
    pid_t fork_into() const;
    // False under a filter on system calls that forbids it.
    static bool can_be_forked_into();

    void wait_until_empty() const;

private:
    Path directory_;
};

}  // namespace berth::os
