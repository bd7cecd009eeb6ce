#pragma once

#include "server/router.h"

namespace berth::server {

// Brings a server's loop to its end.
class Shutdown {
public:
    Shutdown(net::Loop& loop, core::Core& core, Router& router)
        : loop_(loop), core_(core), router_(router), timer_(loop) {}

    // With `kill`, jobs are ended and allocations given back first.
    void begin(const core::Caller& caller, bool kill);

private:
    void wind_down(Duration patience);
    void exit_soon(const Error& for_waiting_clients);

    net::Loop& loop_;
    core::Core& core_;
    Router& router_;
    net::Timer timer_;
};

}  // namespace berth::server
