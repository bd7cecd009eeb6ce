#include "worker/logins.h"

#include <thread>
#include "base/digest.h"
#include "base/log.h"
#include "os/spawn.h"

namespace berth::worker {
namespace {

// So that the jobs of a sweep do not each log in afresh.
constexpr Duration lingering_time = 30s;
constexpr Duration time_to_log_in = 10s;

os::CommandResult run(const Strings& argv) {
    return os::run_command(argv, os::own_environment(), "", 30s);
}

// systemd cannot be asked to wait for this: a unit with a login and Type=exec never counts as started.
bool await_login(const std::string& user) {
    const auto deadline = std::chrono::steady_clock::now() + time_to_log_in;
    for (; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(20ms)) {
        const auto state = run({"loginctl", "show-user", "--property=State", "--value", "--", user});
        if (contains(Strings{"active", "online", "lingering"}, trim(state.out))) return true;
    }
    return false;
}

}  // namespace

std::string Logins::unit_for(const std::string& user) const {
    return fmt::format("berth-login-{:.12}.service", sha256_hex(scope_ + user));
}

// runuser-l is the PAM service that opens a login's session without asking for a password.
void Logins::log_in(const std::string& user) {
    const auto start = [user, unit = unit_for(user), scope = scope_] {
        const auto result = run({"systemd-run", "--quiet", "--collect", "--unit=" + unit, "--uid=" + user,
                                 "--description=Keeps " + user + " logged in for berth's jobs",
                                 "--property=PAMName=runuser-l", "--property=BindsTo=" + scope, "sleep", "infinity"});
        if ((!result.ok() && !run({"systemctl", "is-active", unit}).ok()) || !await_login(user))
            log::warn("cannot keep {} logged in, so a logout may remove their jobs' shared memory: {}", user,
                      result.ok() ? "logind does not show the login" : result.complaint());
    };
    calls_.add(start, [this, user] {
        Login& login = logins_.at(user);
        login.is_ready = true;
        for (const net::Task& task : std::exchange(login.waiting, {})) task();
    });
}

void Logins::hold(const std::string& user, net::Task then) {
    Login& login = logins_.try_emplace(user, loop_).first->second;
    ++login.jobs;
    login.ending.cancel();
    if (login.is_ready) return then();
    login.waiting.push_back(std::move(then));
    if (login.waiting.size() == 1) log_in(user);
}

void Logins::release(const std::string& user) {
    Login& login = logins_.at(user);
    if (--login.jobs > 0) return;
    login.ending.start(lingering_time, [this, &login, unit = unit_for(user)] {
        login.is_ready = false;
        calls_.add([unit] { run({"systemctl", "stop", unit}); }, [] {});
    });
}

}  // namespace berth::worker
