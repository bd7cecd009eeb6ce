#pragma once

#include <list>
#include <memory>

#include "core/core.h"
#include "server/routes.h"

namespace berth::server {

// Runs each request's route in the core, and holds long polls until they have an answer.
class Router {
public:
    Router(net::Loop& loop, core::Core& core, Controls& controls);

    void handle(core::Caller caller, net::HttpRequest request, net::Respond respond);

    // With no outbox, only the polls that watch files are asked.
    void wake_polls(const core::Outbox* outbox);
    void end_polls(const Error& error);

private:
    struct Exchange;

    void run(const std::shared_ptr<Exchange>& exchange);
    void plan_polling();

    core::Core& core_;
    Controls& controls_;
    std::vector<Route> routes_;
    std::list<std::shared_ptr<Exchange>> parked_;
    net::Timer timer_;
    std::chrono::steady_clock::time_point polled_at_;
};

}  // namespace berth::server
