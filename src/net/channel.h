#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/error.h"
#include "net/credentials.h"
#include "net/loop.h"

namespace berth::net {

// Ordered messages between a worker and the server: a WebSocket over TLS.
class Channel {
public:
    struct Handlers {
        std::function<void(std::string_view message)> on_message;
        std::function<void(const std::string& cause)> on_close;
    };

    virtual ~Channel() = default;
    virtual void start(Handlers handlers) = 0;
    // The IP addresses of this end and of the other.
    virtual std::pair<std::string, std::string> addresses() = 0;
    virtual void send(std::string message) = 0;
    // For bulk, which every message from send() overtakes.
    virtual void send_behind(std::string message) = 0;

    // Sends what is queued, for a short while, and then closes. No handler is called afterwards.
    virtual void close() = 0;
};

// Exactly one of the callbacks is called. An unauthorized error will not go away by trying again.
void dial(Loop& loop, const Invitation& invitation, const std::string& path,
          std::function<void(std::shared_ptr<Channel>)> on_open, std::function<void(const Error&)> on_failure);

}  // namespace berth::net
