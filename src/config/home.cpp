#include "config/home.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "os/environment.h"
#include "os/machine.h"
#include "os/users.h"

namespace berth {
namespace {

std::optional<Home> named_home() {
    const std::string named = os::variable("BERTH_HOME");
    if (named.empty()) return std::nullopt;
    const os::Path root = std::filesystem::absolute(named).lexically_normal();
    return Home{root / "config.toml", root, root};
}

os::Path xdg_directory(const char* variable, const char* under_home) {
    if (const os::Path named = os::variable(variable); named.is_absolute()) return named / "berth";
    std::string home = os::variable("HOME");
    if (home.empty()) home = os::find_account(os::user_name(geteuid())).value_or(os::Account{}).home;
    if (home.empty()) fail(Fault::system, "there is no home directory; set BERTH_HOME or HOME");
    return os::Path(home) / under_home / "berth";
}

}  // namespace

Home Home::personal() {
    if (auto home = named_home()) return *home;
    const os::Path shared = xdg_directory("XDG_STATE_HOME", ".local/state");
    return {xdg_directory("XDG_CONFIG_HOME", ".config") / "config.toml", shared, shared / "hosts" / os::host_name()};
}

Home Home::for_system_server() {
    Home home = named_home().value_or(Home{"/etc/berth/config.toml", "/var/lib/berth", "/var/lib/berth"});
    home.system = true;
    return home;
}

Home Home::for_client() {
    Home home = for_system_server();
    struct stat marker{};
    const bool is_installed = stat(home.system_marker().c_str(), &marker) == 0 && marker.st_uid == 0;
    return is_installed ? home : personal();
}

}  // namespace berth
