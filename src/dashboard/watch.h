#pragma once

#include "dashboard/memory.h"
#include "net/http.h"
#include "net/loop.h"

namespace berth::dashboard {

// Blocks. It starts no server, or an open dashboard would undo `berth server stop`.
net::HttpResponse ask_running_server(const net::HttpRequest& request);

// Watches the server for all open pages at once, and tells them of changes by server-sent events.
// It polls, because a card's memory and a pool's state change without an event.
class ServerWatch {
public:
    explicit ServerWatch(net::Loop& loop);

    net::HttpResponse event_stream();
    const MemoryLog& memory() const { return memory_; }

private:
    struct Sight {
        std::string fingerprint;  // empty while the server cannot be reached
        std::vector<api::CardView> cards;
    };

    static Sight look_now();
    void look();
    void take(const Sight& sight);

    net::Loop& loop_;
    net::Timer timer_;
    MemoryLog memory_;
    std::string fingerprint_;
    int64_t version_ = 0;
    int quiet_looks_ = 0;
    std::vector<net::Task> listeners_;
};

}  // namespace berth::dashboard
