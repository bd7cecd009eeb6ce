#pragma once

#include <utility>  // Asio 1.81 uses std::exchange without it

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "net/loop.h"

namespace berth::net {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;

struct Loop::Internals {
    struct Offloaded {
        Task work;
        Task done;
    };

    // The threads that run offloaded work.
    struct Helpers {
        std::mutex mutex;
        std::condition_variable has_work;
        std::deque<std::unique_ptr<Offloaded>> waiting;
        size_t idle = 0;
    };

    asio::io_context context{1};
    std::optional<asio::signal_set> signals;
    std::vector<Task> after_burst;
    Helpers helpers;
};

}  // namespace berth::net
