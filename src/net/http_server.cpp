#include "net/http_server.h"

#include "net/websocket.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>
#include <boost/beast/websocket/rfc6455.hpp>
#include <list>

#include "base/log.h"
#include "base/text.h"
#include "os/unix_socket.h"

namespace berth::net {
namespace {

using PlainSocket = asio::basic_stream_socket<asio::generic::stream_protocol, asio::io_context::executor_type>;

// Each listener has its own allowance, so strangers on TCP cannot crowd out the Unix socket.
constexpr long most_connections = 4096;
constexpr uint32_t largest_header = 64 * kibibyte;
constexpr size_t usual_request = 16 * kibibyte;  // it takes one read
// Bodies above this size are taken a few at a time, which bounds the memory that they hold together.
constexpr uint64_t large_body = 256 * kibibyte;
constexpr uint64_t room_for_large_bodies = 2 * largest_request;
constexpr Duration time_for_a_header = 30s;
constexpr Duration time_for_a_body = 2min;

// What the connections of one listener have between them. Each holds a pointer to it, so that also counts them.
struct Allowance {
    uint64_t large_body_bytes = 0;
};

struct Listener {
    os::Fd socket;
    std::optional<asio::ssl::context> tls;
    bool is_unix = false;
    std::shared_ptr<Allowance> slots = std::make_shared<Allowance>();
    std::optional<ReadWatch> watch;
    std::optional<Timer> pause;
};

template <class Stream>
class Connection : public std::enable_shared_from_this<Connection<Stream>> {
public:
    static constexpr bool is_tls = std::is_same_v<Stream, TlsStream>;

    Connection(Stream stream, const HttpService& service, std::shared_ptr<Allowance> slot, std::optional<uid_t> peer)
        : stream_(std::move(stream)),
          deadline_(stream_.get_executor()),
          service_(service),
          slot_(std::move(slot)),
          is_excess_(slot_.use_count() - 1 > most_connections),
          peer_(peer) {}

    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;
    ~Connection() { give_back_room(); }

    void start() {
        if constexpr (is_tls) {
            drop_after(time_for_a_header);
            stream_.async_handshake(TlsStream::server, [self = this->shared_from_this()](ErrorCode error) {
                if (!error) self->read_header();
            });
        } else {
            read_header();
        }
    }

private:
    using Completion = std::function<void(ErrorCode, size_t)>;

    // Runs the next step, and answers with the error if it throws.
    Completion then(void (Connection::*step)()) {
        return [self = this->shared_from_this(), step](ErrorCode error, size_t) {
            try {
                if (!error) return (self.get()->*step)();
                self->refuse_malformed(error);
            } catch (const Error& failure) {
                self->respond(error_response(failure));
            }
        };
    }

    void refuse_malformed(ErrorCode error) {
        keep_alive_ = false;
        if (error == http::error::body_limit) {
            fail(Fault::too_large, "the request is over the limit of {}", format_size(largest_request));
        }
        if (error == http::error::header_limit) {
            fail(Fault::too_large, "the request's header is over the limit of {}", format_size(largest_header));
        }
        const bool hung_up = error == http::error::end_of_stream || error == http::error::partial_message;
        if (!hung_up && error.category() == make_error_code(http::error::bad_method).category()) {
            fail(Fault::usage, "malformed HTTP: {}", error.message());
        }
    }

    void drop_after(Duration delay) {
        deadline_.expires_after(delay);
        deadline_.async_wait([weak = this->weak_from_this()](ErrorCode error) {
            if (const auto self = weak.lock(); self && !error) self->stream_.lowest_layer().close(error);
        });
    }

    void read_header() {
        buffer_.reserve(usual_request);
        parser_.emplace();
        parser_->header_limit(largest_header);
        parser_->body_limit(largest_request);
        keep_alive_ = false;
        drop_after(time_for_a_header);
        http::async_read_header(stream_, buffer_, *parser_, then(&Connection::screen));
    }

    void screen() {
        if (is_excess_) fail(Fault::unavailable, "the server is at its limit of {} connections", most_connections);
        const auto& message = parser_->get();
        request_ = {.method = std::string(message.method_string()), .peer_uid = peer_};
        parse_target(message.target(), request_);
        for (const auto& field : message) request_.headers[lower(field.name_string())] = field.value();
        service_.screen(request_);
        if (parser_->is_done()) return dispatch();
        take_room(parser_->content_length().value_or(largest_request));
        drop_after(time_for_a_body);
        if (lower(request_.header("expect")) != "100-continue") return read_body();
        outgoing_ = "HTTP/1.1 100 Continue\r\n\r\n";
        asio::async_write(stream_, asio::buffer(outgoing_), then(&Connection::read_body));
    }

    void take_room(uint64_t body_bytes) {
        if (body_bytes <= large_body) return;
        if (slot_->large_body_bytes + body_bytes > room_for_large_bodies) {
            fail(Fault::unavailable, "the server is at its limit of {} for large requests under way; try again shortly",
                 format_size(room_for_large_bodies));
        }
        slot_->large_body_bytes += large_body_bytes_ = body_bytes;
    }

    void give_back_room() { slot_->large_body_bytes -= std::exchange(large_body_bytes_, 0); }

    void read_body() {
        if (parser_->content_length().value_or(largest_request) > usual_request) buffer_.reserve(64 * kibibyte);
        http::async_read(stream_, buffer_, *parser_, then(&Connection::dispatch));
    }

    void dispatch() {
        deadline_.cancel();
        give_back_room();
        auto message = parser_->release();
        if constexpr (is_tls) {
            if (boost::beast::websocket::is_upgrade(message)) {
                accept_channel(std::move(stream_), message, slot_,
                               std::bind_front(service_.upgrade, std::move(request_)));
                return;
            }
        }
        keep_alive_ = message.keep_alive();
        request_.body = std::move(message.body());
        service_.handle(std::move(request_), [self = this->shared_from_this()](HttpResponse response) {
            self->respond(std::move(response));
        });
    }

    void respond(HttpResponse response) {
        more_ = std::move(response.more);
        response_ = {};
        response_.result(static_cast<unsigned>(response.status));
        for (const auto& [name, value] : response.headers) response_.set(name, value);
        response_.body() = std::move(response.body);
        response_.keep_alive(keep_alive_ && !more_);
        if (!more_) response_.prepare_payload();
        drop_after(time_for_a_body);
        http::async_write(stream_, response_, then(&Connection::after_write));
    }

    void after_write() {
        response_ = {};
        if (more_) return ask_for_more();
        if (keep_alive_) return read_header();
        // Closing with input unread would reset the connection, and the client could miss the refusal.
        ErrorCode ignored;
        (void)stream_.lowest_layer().shutdown(asio::socket_base::shutdown_send, ignored);
        drop_after(1s);
        discard_input();
    }

    void discard_input() {
        outgoing_.resize(16 * kibibyte);
        stream_.async_read_some(asio::buffer(outgoing_), then(&Connection::discard_input));
    }

    void ask_for_more() {
        deadline_.cancel();
        more_([self = this->shared_from_this()](std::string piece) {
            if (piece.empty()) return;
            self->outgoing_ = std::move(piece);
            self->drop_after(time_for_a_body);
            asio::async_write(self->stream_, asio::buffer(self->outgoing_), self->then(&Connection::ask_for_more));
        });
    }

    Stream stream_;
    asio::steady_timer deadline_;
    const HttpService& service_;
    std::shared_ptr<Allowance> slot_;
    uint64_t large_body_bytes_ = 0;
    bool is_excess_;
    std::optional<uid_t> peer_;
    boost::beast::flat_buffer buffer_;
    std::optional<http::request_parser<http::string_body>> parser_;
    HttpRequest request_;
    http::response<http::string_body> response_;
    decltype(HttpResponse::more) more_;
    std::string outgoing_;
    bool keep_alive_ = false;
};

}  // namespace

struct HttpServer::Shared {
    Loop& loop;
    HttpService service;
    std::list<Listener> listeners;

    void watch(Listener& listener) {
        fcntl(listener.socket.get(), F_SETFL, O_NONBLOCK);
        listener.watch.emplace(loop, listener.socket.get(), [this, &listener] { accept(listener); });
    }

    // Asio's own accept cannot close on exec, and a connection must not leak into a helper program.
    void accept(Listener& listener) {
        os::Fd socket(accept4(listener.socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
        if (!socket && (errno == EMFILE || errno == ENFILE)) {
            log::warn("cannot accept a connection: {}", errno_text(errno));
            listener.watch.reset();
            listener.pause.emplace(loop).start(100ms, [this, &listener] { watch(listener); });
        }
        // A few past the limit are kept long enough to be told so.
        if (!socket || listener.slots.use_count() > most_connections + 64) return;
        const auto executor = loop.internals().context.get_executor();
        if (listener.tls) {
            TcpSocket tcp(executor, asio::ip::tcp::v4(), socket.release());
            ErrorCode ignored;
            (void)tcp.set_option(asio::ip::tcp::no_delay(true), ignored);
            start(TlsStream(std::move(tcp), *listener.tls), listener, std::nullopt);
        } else {
            const auto peer = listener.is_unix ? std::optional(os::peer_uid(socket.get())) : std::nullopt;
            start(PlainSocket(executor, {listener.is_unix ? AF_UNIX : AF_INET, 0}, socket.release()), listener, peer);
        }
    }

    template <class Stream>
    void start(Stream stream, const Listener& listener, std::optional<uid_t> peer) {
        std::make_shared<Connection<Stream>>(std::move(stream), service, listener.slots, peer)->start();
    }

    int listen(const Address& address, std::optional<asio::ssl::context> tls) {
        try {
            asio::ip::tcp::resolver resolver(loop.internals().context);
            const auto endpoint = resolver.resolve(address.host, std::to_string(address.port)).begin()->endpoint();
            asio::ip::tcp::acceptor acceptor(loop.internals().context, endpoint);
            const int port = acceptor.local_endpoint().port();
            Listener& listener = listeners.emplace_back();
            listener.socket = os::Fd(acceptor.release());
            listener.tls = std::move(tls);
            fcntl(listener.socket.get(), F_SETFD, FD_CLOEXEC);
            watch(listener);
            return port;
        } catch (const boost::system::system_error& error) {
            fail(Fault::system, "cannot listen on {}: {}", address.text(), error.code().message());
        }
    }
};

HttpServer::HttpServer(Loop& loop, HttpService service)
    : shared_(std::make_shared<Shared>(Shared{loop, std::move(service)})) {}

HttpServer::~HttpServer() = default;

void HttpServer::serve_unix(os::Fd listener) {
    Listener& added = shared_->listeners.emplace_back();
    added.socket = std::move(listener);
    added.is_unix = true;
    shared_->watch(added);
}

int HttpServer::serve_tcp(const Address& address) {
    return shared_->listen(address, std::nullopt);
}

int HttpServer::serve_tls(const Address& address, const os::Path& certificate) {
    asio::ssl::context tls(asio::ssl::context::tlsv13_server);
    tls.use_certificate_chain_file(certificate);
    tls.use_private_key_file(certificate, asio::ssl::context::pem);
    return shared_->listen(address, std::move(tls));
}

}  // namespace berth::net
