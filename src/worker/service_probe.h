#pragma once

#include "model/service.h"
#include "net/loop.h"

namespace berth::worker {

// Asks a service's port again and again, until it is destroyed.
class ServiceProbe {
public:
    using Report = std::function<void(const Readiness&)>;

    ServiceProbe(net::Loop& loop, LaunchId id, int port, std::string http_path, Report report);

private:
    void ask();

    net::Loop& loop_;
    LaunchId id_;
    int port_;
    std::string http_path_;
    Report report_;
    net::Timer timer_;
    net::Lifetime lifetime_;
};

}  // namespace berth::worker
