#pragma once

#include <optional>

#include "base/error.h"
#include "config/owner.h"

namespace berth::server {

// Another server has this home, on this host.
class AlreadyRunning : public Error {
public:
    explicit AlreadyRunning(const std::string& message) : Error(Fault::refused, message) {}
};

// The right to be a home's one server. Locks keep out others on this host, and the owner record those on other
// hosts, whose locks cannot be trusted.
class HomeLock {
public:
    HomeLock(Home home, bool take_over);

    // The one in the record, which lets the secret stay the same across restarts.
    std::string known_invitation() const;

    // Tells other hosts that this one has the home and, if it listens, how to reach it.
    void announce(const std::string& invitation) const;
    void release() const;

    // False once the home has been removed or moved.
    bool is_in_place() const;

private:
    void prepare_directories() const;
    void move_state_here(const Owner& owner, bool insist) const;

    Home home_;
    os::Fd lock_;
};

}  // namespace berth::server
