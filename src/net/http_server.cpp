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
#include <deque>
#include <list>

#include "base/log.h"
#include "base/text.h"
#include "net/allowance.h"
#include "net/relay.h"
#include "os/limits.h"
#include "os/unix_socket.h"

namespace berth::net {
namespace {

using PlainSocket = asio::basic_stream_socket<asio::generic::stream_protocol, asio::io_context::executor_type>;

constexpr int64_t most_connections_of_a_holder = 4096;
// Past a holder's allowance, the latest few connections are kept long enough to hear what they want.
constexpr size_t most_excess_connections = 16;
constexpr uint32_t largest_header = 64 * kibibyte;
constexpr size_t usual_request = 16 * kibibyte;  // it takes one read
// Bodies and replies above this size count against an allowance, which bounds the memory that they hold together.
constexpr Bytes large_message = 64 * kibibyte;
constexpr Duration time_for_a_header = 30s;
constexpr Duration time_for_a_body = 2min;

constexpr const char* stranger = "";  // the holder of a connection over TCP until it has shown a secret

// What all connections have between them. Half of the process's descriptors are left for its jobs and files.
struct Commons {
    std::shared_ptr<Allowance> connections = std::make_shared<Allowance>(
        Allowance::Limits{.total = os::file_limit() / 2, .each = most_connections_of_a_holder, .assured = 2});
    std::shared_ptr<Allowance> memory = std::make_shared<Allowance>(
        Allowance::Limits{.total = 4 * largest_request, .each = 2 * largest_request, .assured = 16 * mebibyte});
    std::map<std::string, std::deque<Task>> excess;  // by holder, how to drop each
};

struct Listener {
    os::Fd socket;
    std::optional<asio::ssl::context> tls;
    bool is_unix = false;
    std::optional<ReadWatch> watch;
    std::optional<Timer> pause;
};

template <class Stream>
class Connection : public std::enable_shared_from_this<Connection<Stream>> {
public:
    static constexpr bool is_tls = std::is_same_v<Stream, TlsStream>;

    Connection(Stream stream, const HttpService& service, Commons& commons, std::optional<uid_t> peer)
        : stream_(std::move(stream)),
          deadline_(stream_.get_executor()),
          service_(service),
          commons_(commons),
          peer_(peer) {}

    void start() {
        count_against(peer_ ? fmt::format("uid {}", *peer_) : stranger);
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

    void count_against(const std::string& holder) {
        holder_ = holder;
        slot_ = commons_.connections->take(holder, 1);
        if (slot_) return;
        std::deque<Task>& excess = commons_.excess[holder];
        excess.emplace_back([weak = this->weak_from_this(), holder] {
            if (const auto self = weak.lock(); self && !self->slot_ && self->holder_ == holder) self->close();
        });
        if (excess.size() <= most_excess_connections) return;
        excess.front()();
        excess.pop_front();
    }

    void close() {
        ErrorCode ignored;
        (void)stream_.lowest_layer().close(ignored);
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
            if (const auto self = weak.lock(); self && !error) self->close();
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
        const auto& message = parser_->get();
        request_ = {.method = std::string(message.method_string()), .peer_uid = peer_};
        parse_target(message.target(), request_);
        for (const auto& field : message) request_.headers[lower(field.name_string())] = field.value();
        const Admission admission = service_.screen(request_);
        if (!peer_ && admission.holder != holder_) count_against(admission.holder);
        if (!slot_ && !admission.is_urgent) {
            fail(Fault::busy,
                 "you are at your limit of {} connections to the server; end some `wait`, `run` or `logs -f`",
                 commons_.connections->limit_for(holder_));
        }
        if (parser_->is_done()) return dispatch();
        take_room(static_cast<Bytes>(parser_->content_length().value_or(largest_request)));
        drop_after(time_for_a_body);
        if (lower(request_.header("expect")) != "100-continue") return read_body();
        outgoing_ = "HTTP/1.1 100 Continue\r\n\r\n";
        asio::async_write(stream_, asio::buffer(outgoing_), then(&Connection::read_body));
    }

    void take_room(Bytes size) {
        room_ = nullptr;
        if (size <= large_message) return;
        room_ = commons_.memory->take(holder_, size);
        if (room_) return;
        fail(Fault::busy,
             "you are at your limit of {} for large requests under way, and their replies; try again shortly",
             format_size(commons_.memory->limit_for(holder_)));
    }

    void read_body() {
        if (parser_->content_length().value_or(largest_request) > usual_request) buffer_.reserve(64 * kibibyte);
        http::async_read(stream_, buffer_, *parser_, then(&Connection::dispatch));
    }

    void dispatch() {
        deadline_.cancel();
        auto message = parser_->release();
        if constexpr (is_tls) {
            if (boost::beast::websocket::is_upgrade(message)) {
                accept_channel(std::move(stream_), message, slot_,
                               std::bind_front(service_.upgrade, std::move(request_)));
                return;
            }
        }
        keep_alive_ = message.keep_alive() && slot_;
        is_repeatable_ = request_.method == "GET";
        if (request_.query.contains("wait")) watch_for_hang_up();
        request_.body = std::move(message.body());
        service_.handle(std::move(request_), [self = this->shared_from_this()](HttpResponse response) {
            self->respond(std::move(response));
        });
    }

    // On TCP the peer's end shows only as something to read.
    void watch_for_hang_up() {
        const std::stop_source hang_up;
        request_.hung_up = hang_up.get_token();
        stream_.lowest_layer().async_wait(peer_ ? asio::socket_base::wait_error : asio::socket_base::wait_read,
                                          [hang_up](ErrorCode error) {
                                              if (!error) hang_up.request_stop();
                                          });
    }

    void respond(HttpResponse response) {
        ErrorCode ignored;
        (void)stream_.lowest_layer().cancel(ignored);
        if (response.stream) return switch_protocols(std::move(response.stream));
        try {
            take_room(std::ssize(response.body));
        } catch (const Error& refusal) {
            if (is_repeatable_) response = error_response(refusal);
        }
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

    void switch_protocols(std::shared_ptr<os::Fd> socket) {
        joined_ = std::move(socket);
        outgoing_ = fmt::format("HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: {}\r\n\r\n",
                                stream_protocol);
        asio::async_write(stream_, asio::buffer(outgoing_), then(&Connection::relay));
    }

    void relay() {
        const std::vector<std::shared_ptr<void>> held{slot_, joined_};
        std::make_shared<Relay<Stream>>(std::move(stream_), std::move(*joined_), held)->start();
    }

    void after_write() {
        response_ = {};
        room_ = nullptr;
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
    Commons& commons_;
    std::string holder_;
    Allowance::Portion slot_;  // none past the holder's allowance
    Allowance::Portion room_;  // for a large body or reply
    bool is_repeatable_ = false;
    std::optional<uid_t> peer_;
    boost::beast::flat_buffer buffer_;
    std::optional<http::request_parser<http::string_body>> parser_;
    HttpRequest request_;
    http::response<http::string_body> response_;
    decltype(HttpResponse::more) more_;
    std::shared_ptr<os::Fd> joined_;
    std::string outgoing_;
    bool keep_alive_ = false;
};

}  // namespace

struct HttpServer::Shared {
    Loop& loop;
    HttpService service;
    std::list<Listener> listeners;
    Commons commons;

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
        if (!socket) return;
        const auto executor = loop.internals().context.get_executor();
        if (listener.tls) {
            TcpSocket tcp(executor, asio::ip::tcp::v4(), socket.release());
            ErrorCode ignored;
            (void)tcp.set_option(asio::ip::tcp::no_delay(true), ignored);
            start(TlsStream(std::move(tcp), *listener.tls), std::nullopt);
        } else {
            const auto peer = listener.is_unix ? std::optional(os::peer_uid(socket.get())) : std::nullopt;
            start(PlainSocket(executor, {listener.is_unix ? AF_UNIX : AF_INET, 0}, socket.release()), peer);
        }
    }

    template <class Stream>
    void start(Stream stream, std::optional<uid_t> peer) {
        std::make_shared<Connection<Stream>>(std::move(stream), service, commons, peer)->start();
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
    shared_->listeners.remove_if([](const Listener& earlier) { return earlier.is_unix; });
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
