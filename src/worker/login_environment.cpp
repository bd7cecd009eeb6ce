#include "worker/login_environment.h"

#include <unistd.h>

#include "base/error.h"
#include "os/files.h"
#include "os/spawn.h"
#include "os/users.h"

namespace berth::worker {

namespace {

constexpr Duration time_for_a_login = 1min;

os::Environment environment_before_login(bool is_workers_own_user) {
    const std::string user = os::user_name(geteuid());
    const os::Account account = os::find_account(user).value_or(os::Account{});
    os::Environment environment{{"HOME", account.home}, {"SHELL", account.shell},
                                {"USER", user},         {"LOGNAME", user},
                                {"TERM", "dumb"},       {"PATH", "/usr/local/bin:/usr/bin:/bin"}};
    for (const auto& [name, value] : os::own_environment()) {
        if (name == "LANG" || (is_workers_own_user && (name == "HOME" || name == "SHELL"))) environment[name] = value;
    }
    std::string& shell = environment["SHELL"];
    if (shell.empty() || shell.ends_with("/nologin") || shell.ends_with("/false")) shell = "/bin/sh";
    return environment;
}

}  // namespace

os::Environment login_environment(bool is_workers_own_user) {
    const os::Environment before = environment_before_login(is_workers_own_user);
    const std::string& shell = before.at("SHELL");
    // A profile may print, and may leave a program running with its output, so the variables come back in a file.
    std::string file = "/tmp/berth-login.XXXXXX";
    if (!os::Fd(mkstemp(file.data()))) fail_errno("create a file in /tmp");
    // Most set-ups of conda are read only by an interactive shell, but some start-up files of those need a terminal.
    for (const char* kind : {"-l -i", "-l"}) {
        const std::string line =
            fmt::format(R"(cd 2>/dev/null; exec "$0" {} -c "/usr/bin/env -0 >> $1" >/dev/null 2>&1)", kind);
        if (os::file_size(file) == 0)
            os::run_command({"/bin/sh", "-c", line, shell, file}, before, "", time_for_a_login);
    }
    os::Environment environment = os::environment_from_listing(os::read_file(file).value_or(""));
    unlink(file.c_str());
    if (environment.empty()) {
        fail(Fault::usage, "for --worker-env, `{} -l -c env` has to work for {} there, within {}", shell,
             before.at("USER"), format_duration(time_for_a_login));
    }
    os::remove_matching(environment, {"PWD", "OLDPWD", "SHLVL", "PS1", "_"});
    return environment;
}

}  // namespace berth::worker
