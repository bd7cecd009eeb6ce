#pragma once

#include <optional>

#include "os/cgroup.h"

namespace berth::worker {

// The cgroup that systemd delegates to a worker, below which each of its jobs gets one.
//
// It is a scope of its own, and not the worker's unit, because systemd cannot restart a unit while the groups below it
// have processes. A worker that is started again finds the same scope. systemd ends it once it is empty.
//
// Under a unit, the worker stays there, and a small process, the anchor, keeps the scope from being empty. Any other
// worker moves into the scope, since an ordinary user cannot start a process there from a login's cgroup. The anchor
// then stays in that login, which keeps logind from ending the user's systemd, and the jobs with it, at logout.
class JobScope {
public:
    // Throws, saying why, if there can be none. It may block for some seconds.
    explicit JobScope(const os::Path& spool);

    // What rules one out for this process, as far as can be told without trying.
    static std::optional<std::string> obstacle();

    const std::string& unit() const { return unit_; }
    bool has_cpu_weights() const;

    // Asks for the scope again if it has gone.
    const os::Path& directory();

private:
    void acquire();
    os::Path enter(pid_t pid, bool is_under_a_unit) const;
    std::optional<os::Path> scope_around(pid_t pid) const;
    pid_t start_anchor();

    std::string unit_;
    os::Path directory_;
    os::Fd anchor_;
};

// The life of an anchor. It waits until descriptor 3 is closed, and then until the cgroup named there, if any, is
// empty.
int run_anchor();

}  // namespace berth::worker
