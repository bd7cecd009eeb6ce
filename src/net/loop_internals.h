#pragma once

#include <utility>  // Asio 1.81 uses std::exchange without it

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <optional>

#include "net/loop.h"

namespace berth::net {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;

struct Loop::Internals {
    asio::io_context context{1};
    std::optional<asio::signal_set> signals;
    std::vector<Task> after_burst;
};

}  // namespace berth::net
