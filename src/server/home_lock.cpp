#include "server/home_lock.h"

#include <sys/stat.h>
#include <unistd.h>

#include "net/http_client.h"
#include "os/files.h"
#include "os/machine.h"

namespace berth::server {
namespace {

bool answers(const Owner& owner) {
    try {
        return !owner.invitation.empty() &&
               net::HttpClient(net::parse_invitation(owner.invitation)).exchange({.path = "/v1/server"}).status == 200;
    } catch (const Error&) {
        return false;
    }
}

}  // namespace

HomeLock::HomeLock(Home home, bool take_over) : home_(std::move(home)) {
    prepare_directories();
    const auto owner = read_owner(home_);
    if (owner && owner->host != os::host_name()) {
        if (!owner->released && !take_over) {
            fail(Fault::refused, "the server of this home is on {}{}; {}", owner->host,
                 owner->invitation.empty() ? ", and has no `listen` by which other hosts could reach it" : "",
                 take_over_advice(*owner));
        }
        if (take_over && answers(*owner))
            fail(Fault::refused, "the server on {} still answers; stop it first", owner->host);
        move_state_here(*owner, take_over);
    }
    os::make_directory(home_.state());
    lock_ = os::try_lock(home_.state() / "lock");
    if (!lock_) throw AlreadyRunning(fmt::format("a server is already running in {}", home_.per_host.string()));
    if (home_.shared == home_.per_host && (!owner || owner->host != os::host_name())) announce(known_invitation());
}

void HomeLock::prepare_directories() const {
    os::make_directory(home_.per_host, home_.system ? 0755 : 0700);
    struct stat status{};
    if (stat(home_.per_host.c_str(), &status) != 0) fail_errno("use " + home_.per_host.string());
    if (!home_.system) {
        if (os::exists(home_.system_marker())) {
            fail(Fault::refused, "{} is a shared server's home; start that with `berth server --system`",
                 home_.shared.string());
        }
        if (stat(home_.state().c_str(), &status) == 0 && status.st_uid != geteuid()) {
            fail(Fault::refused, "{} is another user's; set BERTH_HOME to a directory of your own",
                 home_.state().string());
        }
        return;
    }
    if (geteuid() != 0) fail(Fault::forbidden, "a shared server runs jobs as their submitters, so --system needs root");
    if (const auto cause = os::why_not_roots_alone(home_.per_host)) {
        fail(Fault::refused, "a shared server's home, {}, must be writable by root alone, but {}",
             home_.per_host.string(), *cause);
    }
    chmod(home_.per_host.c_str(), (status.st_mode & 0777) | 0011);  // users have to reach the socket
    if (!os::exists(home_.system_marker())) os::replace_file(home_.system_marker(), "", 0644);
}

// Under XDG each host has a state directory of its own.
void HomeLock::move_state_here(const Owner& owner, bool insist) const {
    const os::Path theirs = os::Path(owner.directory.bytes) / "state";
    if (home_.shared == home_.per_host || !os::exists(theirs)) return;
    if (os::exists(home_.database())) {
        if (!insist) return;
        fail(Fault::refused, "this host has a queue of its own; move {} away first", home_.state().string());
    }
    const os::Fd their_lock = os::try_lock(theirs / "lock");
    if (!their_lock)
        fail(Fault::refused, "the server on {} still holds {}; stop it first", owner.host, theirs.string());
    os::remove_quietly(home_.state());
    if (rename(theirs.c_str(), home_.state().c_str()) != 0) fail_errno("move " + theirs.string());
}

bool HomeLock::is_in_place() const {
    return os::is_still_at(lock_, home_.state() / "lock");
}

std::string HomeLock::known_invitation() const {
    return read_owner(home_).value_or(Owner{}).invitation;
}

void HomeLock::announce(const std::string& invitation) const {
    if (home_.shared == home_.per_host || !invitation.empty()) {
        write_owner(home_, {os::host_name(), {home_.per_host}, invitation});
    } else {
        unlink(home_.owner_record().c_str());
    }
}

void HomeLock::release() const {
    auto owner = read_owner(home_);
    if (!owner || owner->host != os::host_name()) return;
    owner->released = true;
    write_owner(home_, *owner);
}

}  // namespace berth::server
