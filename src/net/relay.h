#pragma once

#include "net/loop_internals.h"

#include <sys/socket.h>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>

#include "os/fd.h"
#include "os/network.h"

namespace berth::net {

// Copies both ways between a client's connection and a socket, one buffer at a time, until either is closed.
template <class Connection>
class Relay : public std::enable_shared_from_this<Relay<Connection>> {
public:
    // `held` is kept for as long as it runs.
    Relay(Connection client, os::Fd socket, std::vector<std::shared_ptr<void>> held)
        : client_(std::move(client)),
          socket_(client_.get_executor(), socket.release()),
          deadline_(client_.get_executor()),
          held_(std::move(held)) {}

    void start() {
        os::tune_for_conversation(client_.lowest_layer().native_handle());
        copy_from_client();
        copy_to_client();
    }

private:
    using Completion = std::function<void(ErrorCode, size_t)>;

    // What the socket no longer takes is dropped, since the client has yet to read why.
    void copy_from_client() {
        client_.async_read_some(
            asio::buffer(from_client_), Completion([self = this->shared_from_this()](ErrorCode error, size_t count) {
                if (error) return self->close();
                asio::async_write(self->socket_, asio::buffer(self->from_client_, count),
                                  Completion([self](ErrorCode, size_t) { self->copy_from_client(); }));
            }));
    }

    void copy_to_client() {
        socket_.async_read_some(asio::buffer(to_client_),
                                Completion([self = this->shared_from_this()](ErrorCode error, size_t count) {
                                    if (error) return self->stop_sending();
                                    asio::async_write(self->client_, asio::buffer(self->to_client_, count),
                                                      Completion([self](ErrorCode failure, size_t) {
                                                          failure ? self->close() : self->copy_to_client();
                                                      }));
                                }));
    }

    // Closing with input unread would reset the connection, and the client could miss the last bytes.
    void stop_sending() {
        shutdown(client_.lowest_layer().native_handle(), SHUT_WR);
        deadline_.expires_after(1min);
        deadline_.async_wait([weak = this->weak_from_this()](ErrorCode) {
            if (const auto self = weak.lock()) self->close();
        });
    }

    void close() {
        ErrorCode ignored;
        (void)client_.lowest_layer().close(ignored);
        (void)socket_.close(ignored);
    }

    Connection client_;
    asio::posix::stream_descriptor socket_;
    asio::steady_timer deadline_;
    std::vector<std::shared_ptr<void>> held_;
    std::array<char, 64 * kibibyte> from_client_{};
    std::array<char, 64 * kibibyte> to_client_{};
};

}  // namespace berth::net
