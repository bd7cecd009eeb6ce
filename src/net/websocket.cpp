#include "net/websocket.h"

#include <fcntl.h>
#include <netinet/tcp.h>

#include <boost/asio/connect.hpp>
#include <boost/asio/ssl/error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/ssl.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <deque>

#include "net/http.h"
#include "net/pinning.h"

namespace berth::net {
namespace {

namespace websocket = boost::beast::websocket;
using WebSocket = websocket::stream<TlsStream, false>;

constexpr size_t largest_from_worker = 8 * mebibyte;
constexpr size_t largest_from_server = 64 * mebibyte;
// A peer that reads nothing is dropped once this much waits for it.
constexpr size_t largest_backlog = 256 * mebibyte;
// A message cannot overtake bulk that the kernel already has, so the kernel is given little of it at a time.
constexpr int most_unsent = 128 * kibibyte;
constexpr Duration opening_time = 10s;
constexpr Duration closing_time = 2s;

class WebSocketChannel : public Channel, public std::enable_shared_from_this<WebSocketChannel> {
public:
    WebSocketChannel(TlsStream stream, size_t largest_message, std::shared_ptr<void> slot)
        : socket_(std::move(stream)), deadline_(socket_.get_executor()), slot_(std::move(slot)) {
        socket_.read_message_max(largest_message);
        socket_.binary(true);
        socket_.auto_fragment(false);
        socket_.write_buffer_bytes(64 * kibibyte);
    }

    WebSocket& socket() { return socket_; }
    TcpSocket& tcp() { return socket_.next_layer().next_layer(); }

    void drop_after(Duration delay) {
        deadline_.expires_after(delay);
        deadline_.async_wait([weak = weak_from_this()](ErrorCode error) {
            if (const auto self = weak.lock(); self && !error) self->drop();
        });
    }

    void start(Handlers handlers) override {
        deadline_.cancel();
        handlers_ = std::move(handlers);
        setsockopt(tcp().native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &most_unsent, sizeof most_unsent);
        read();
    }

    std::pair<std::string, std::string> addresses() override {
        ErrorCode ignored;
        return {tcp().local_endpoint(ignored).address().to_string(),
                tcp().remote_endpoint(ignored).address().to_string()};
    }

    void send(std::string message) override { queue(outbox_, std::move(message)); }
    void send_behind(std::string message) override { queue(bulk_, std::move(message)); }

    void close() override {
        if (std::exchange(closed_, true)) return;
        drop_after(closing_time);
        bulk_.clear();
        if (!is_writing_) stop_sending();
    }

private:
    void drop() {
        ErrorCode ignored;
        (void)tcp().close(ignored);
    }

    // Closing outright with input unread would reset the connection, and the peer could lose the last message.
    void stop_sending() {
        ErrorCode ignored;
        (void)tcp().shutdown(TcpSocket::shutdown_send, ignored);
    }

    void read() {
        socket_.async_read(inbox_, [self = shared_from_this()](ErrorCode error, size_t) { self->on_read(error); });
    }

    void on_read(ErrorCode error) {
        if (error) {
            drop();
            if (!std::exchange(closed_, true)) handlers_.on_close(cause_of(error));
            handlers_ = {};
            return;
        }
        if (!closed_) handlers_.on_message({static_cast<const char*>(inbox_.data().data()), inbox_.size()});
        inbox_.clear();
        read();
    }

    std::string cause_of(ErrorCode error) const {
        if (error == websocket::error::message_too_big) {
            return "a message was over the limit of " + format_size(static_cast<Bytes>(socket_.read_message_max()));
        }
        const bool hung_up = error == asio::error::eof || error == asio::ssl::error::stream_truncated;
        return hung_up ? "the connection was closed" : error.message();
    }

    void queue(std::deque<std::string>& line, std::string message) {
        if (closed_) return;
        if (backlog_ > largest_backlog) return drop();
        backlog_ += message.size();
        line.push_back(std::move(message));
        if (!is_writing_) write_next();
    }

    void write_next() {
        std::deque<std::string>& line = outbox_.empty() ? bulk_ : outbox_;
        is_writing_ = !line.empty();
        if (!is_writing_) return closed_ ? stop_sending() : void();
        outgoing_ = std::move(line.front());
        line.pop_front();
        socket_.async_write(asio::buffer(outgoing_), [self = shared_from_this()](ErrorCode error, size_t) {
            if (error) return;  // the pending read reports it
            self->backlog_ -= std::exchange(self->outgoing_, {}).size();
            self->write_next();
        });
    }

    WebSocket socket_;
    asio::steady_timer deadline_;
    std::shared_ptr<void> slot_;
    Handlers handlers_;
    boost::beast::flat_buffer inbox_;
    std::deque<std::string> outbox_;
    std::deque<std::string> bulk_;
    std::string outgoing_;
    size_t backlog_ = 0;
    bool is_writing_ = false;
    bool closed_ = false;
};

// The steps of opening a channel: resolve, connect, TLS, check the pin, upgrade.
struct Dialler : std::enable_shared_from_this<Dialler> {
    explicit Dialler(asio::io_context& context)
        : resolver(context),
          channel(std::make_shared<WebSocketChannel>(TlsStream(context.get_executor(), tls), largest_from_server,
                                                     nullptr)) {}

    // Wraps the next step so that it runs only if the last one worked.
    template <class Step>
    auto then(Step step) {
        return [self = shared_from_this(), step](ErrorCode error, const auto&... results) {
            try {
                if (error) self->fail_with(error);
                step(results...);
            } catch (const Error& failure) {
                self->on_failure(failure);
            }
        };
    }

    [[noreturn]] void fail_with(ErrorCode error) const {
        if (error == websocket::error::upgrade_declined) {
            throw_if_error({static_cast<int>(response.result_int()),
                            {{"content-type", std::string(response[http::field::content_type])}},
                            response.body()});
        }
        fail(Fault::unavailable, "cannot reach the server at {}: {}", invitation.address.text(),
             error == asio::error::operation_aborted ? "no answer" : error.message());
    }

    void resolve() {
        resolver.async_resolve(invitation.address.host, std::to_string(invitation.address.port),
                               then([this](const auto& endpoints) { connect(endpoints); }));
    }

    void connect(const asio::ip::tcp::resolver::results_type& endpoints) {
        channel->drop_after(opening_time);
        asio::async_connect(channel->tcp(), endpoints, then([this](const auto& /*endpoint*/) { secure(); }));
    }

    void secure() {
        fcntl(channel->tcp().native_handle(), F_SETFD, FD_CLOEXEC);
        ErrorCode ignored;
        (void)channel->tcp().set_option(asio::ip::tcp::no_delay(true), ignored);
        channel->socket().next_layer().async_handshake(TlsStream::client, then([this] { upgrade(); }));
    }

    void upgrade() {
        check_pin(channel->socket().next_layer().native_handle(), invitation);
        channel->socket().set_option(
            websocket::stream_base::decorator([secret = invitation.secret](websocket::request_type& request) {
                request.set(http::field::authorization, "Bearer " + secret);
            }));
        channel->socket().async_handshake(response, invitation.address.text(), path,
                                          then([this] { on_open(channel); }));
    }

    asio::ssl::context tls{asio::ssl::context::tlsv13_client};
    asio::ip::tcp::resolver resolver;
    std::shared_ptr<WebSocketChannel> channel;
    websocket::response_type response;
    Invitation invitation;
    std::string path;
    std::function<void(std::shared_ptr<Channel>)> on_open;
    std::function<void(const Error&)> on_failure;
};

}  // namespace

void accept_channel(TlsStream stream, const http::request<http::string_body>& request, std::shared_ptr<void> slot,
                    std::function<void(std::shared_ptr<Channel>)> on_open) {
    const auto channel = std::make_shared<WebSocketChannel>(std::move(stream), largest_from_worker, std::move(slot));
    channel->drop_after(opening_time);
    channel->socket().async_accept(request, [channel, on_open = std::move(on_open)](ErrorCode error) {
        if (!error) on_open(channel);
    });
}

void dial(Loop& loop, const Invitation& invitation, const std::string& path,
          std::function<void(std::shared_ptr<Channel>)> on_open, std::function<void(const Error&)> on_failure) {
    const auto dialler = std::make_shared<Dialler>(loop.internals().context);
    dialler->invitation = invitation;
    dialler->path = path;
    dialler->on_open = std::move(on_open);
    dialler->on_failure = std::move(on_failure);
    dialler->resolve();
}

}  // namespace berth::net
