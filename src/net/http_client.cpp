#include "net/http_client.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <utility>

#include <fcntl.h>
#include <poll.h>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <csignal>
#include <sstream>
#include <thread>

#include "base/text.h"
#include "net/pinning.h"
#include "os/network.h"
#include "os/unix_socket.h"

namespace berth::net {
namespace {

namespace beast = boost::beast;

constexpr std::chrono::seconds time_to_connect = 5s;

void limit_waits(int socket, std::chrono::seconds longest) {
    const timeval limit{.tv_sec = longest.count()};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

[[noreturn]] void fail_to_reach(const Address& address, const std::string& cause) {
    throw ConnectionError(fmt::format("cannot reach the server at {}: {}", address.text(), cause));
}

os::Fd connect_tcp(const Address& address) {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    const int status = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
    if (status != 0) fail_to_reach(address, gai_strerror(status));
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> list(found, freeaddrinfo);
    for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
        os::Fd socket(::socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
        limit_waits(socket.get(), time_to_connect);
        const int on = 1;
        setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
        if (connect(socket.get(), entry->ai_addr, entry->ai_addrlen) == 0) return socket;
    }
    fail_to_reach(address, errno == EINPROGRESS ? "no answer" : errno_text(errno));
}

// In one piece, so that a small request is one write and wakes the server once.
std::string wire_form(const HttpRequest& request, const std::string& secret) {
    namespace http = beast::http;
    http::request<http::string_body> message(http::string_to_verb(request.method), target_of(request), 11,
                                             request.body);
    message.set(http::field::host, "berth");
    message.set(http::field::user_agent, "berth/" BERTH_VERSION);
    if (!secret.empty()) message.set(http::field::authorization, "Bearer " + secret);
    if (const std::string protocol = request.header("upgrade"); !protocol.empty()) {
        message.set(http::field::connection, "upgrade");
        message.set(http::field::upgrade, protocol);
    }
    message.prepare_payload();
    return (std::ostringstream() << message).str();
}

// One buffer of a copy between two sockets that do not block.
struct Direction {
    std::string bytes;
    bool is_open = true;

    // False if nothing has changed. What the far end no longer takes is dropped.
    template <class Read, class Write>
    bool move(const Read& read, const Write& write) {
        std::array<char, 64 * kibibyte> buffer;
        errno = 0;
        const ssize_t count = bytes.empty() ? read(buffer.data(), buffer.size()) : write(bytes);
        if (count <= 0 && (errno == EAGAIN || errno == EINTR)) return false;
        if (!bytes.empty()) {
            bytes.erase(0, count > 0 ? static_cast<size_t>(count) : bytes.size());
        } else if (count > 0) {
            bytes.assign(buffer.data(), static_cast<size_t>(count));
        } else {
            is_open = false;
        }
        return true;
    }

    pollfd awaited(int from, int to) const { return bytes.empty() ? pollfd{from, POLLIN} : pollfd{to, POLLOUT}; }
};

}  // namespace

// What Beast calls a synchronous read stream.
struct BlockingStream {
    os::Fd socket;
    std::unique_ptr<SSL, decltype(&SSL_free)> tls{nullptr, SSL_free};
    beast::flat_buffer inbox;

    ssize_t read_once(char* into, size_t size) const {
        return tls ? SSL_read(tls.get(), into, static_cast<int>(size)) : ::read(socket.get(), into, size);
    }

    ssize_t write_once(std::string_view bytes) const {
        const size_t size = std::min<size_t>(bytes.size(), mebibyte);
        return tls ? SSL_write(tls.get(), bytes.data(), static_cast<int>(size))
                   : send(socket.get(), bytes.data(), size, MSG_NOSIGNAL);
    }

    template <class Transfer>
    static size_t transfer(beast::error_code& error, const Transfer& call) {
        ssize_t count = 0;
        do {
            errno = 0;
            count = call();
        } while (count < 0 && errno == EINTR);
        error = {};
        if (count > 0) return static_cast<size_t>(count);
        error = boost::asio::error::eof;
        if (errno != 0) error.assign(errno == EAGAIN ? ETIMEDOUT : errno, boost::system::system_category());
        return 0;
    }

    template <class Buffers>
    size_t read_some(const Buffers& buffers, beast::error_code& error) {
        const boost::asio::mutable_buffer into = *boost::asio::buffer_sequence_begin(buffers);
        return transfer(error, [&] { return read_once(static_cast<char*>(into.data()), into.size()); });
    }

    // Beast's concept asks for the throwing form, but never calls it.
    template <class Buffers>
    size_t read_some(const Buffers& buffers);

    bool write(std::string_view bytes) {
        for (beast::error_code error; !bytes.empty() && !error;) {
            bytes.remove_prefix(transfer(error, [&] { return write_once(bytes); }));
        }
        return bytes.empty();
    }

    // One TLS connection cannot be read and written by two threads, so this does both, without blocking.
    void copy_both_ways(int near) const {
        Direction down{beast::buffers_to_string(inbox.data())};
        Direction up;
        while ((down.is_open || !down.bytes.empty()) && (up.is_open || !up.bytes.empty())) {
            const bool moved_down =
                down.move(std::bind_front(&BlockingStream::read_once, this), [&](std::string_view bytes) {
                    return send(near, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
                });
            const bool moved_up = up.move([&](char* into, size_t size) { return recv(near, into, size, MSG_DONTWAIT); },
                                          std::bind_front(&BlockingStream::write_once, this));
            std::array watched{down.awaited(socket.get(), near), up.awaited(near, socket.get())};
            if (!moved_down && !moved_up) poll(watched.data(), watched.size(), -1);
        }
    }
};

HttpClient::HttpClient(os::Fd unix_socket) : stream_(std::make_unique<BlockingStream>()) {
    stream_->socket = std::move(unix_socket);
    limit_waits(stream_->socket.get(), time_to_answer);
}

HttpClient::HttpClient(const Invitation& invitation)
    : stream_(std::make_unique<BlockingStream>()), secret_(invitation.secret) {
    stream_->socket = connect_tcp(invitation.address);
    const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
    stream_->tls.reset(SSL_new(context.get()));
    SSL* tls = stream_->tls.get();
    if (tls == nullptr || SSL_set_min_proto_version(tls, TLS1_3_VERSION) != 1 ||
        SSL_set_fd(tls, stream_->socket.get()) != 1 || SSL_connect(tls) != 1) {
        fail_to_reach(invitation.address, "it did not complete a TLS handshake");
    }
    check_pin(tls, invitation);
    limit_waits(stream_->socket.get(), time_to_answer);
}

HttpClient::~HttpClient() = default;

ProbeAnswer probe(const Address& address, const std::string& http_path) {
    namespace http = beast::http;
    BlockingStream stream;
    try {
        stream.socket = connect_tcp(address);
    } catch (const ConnectionError&) {
        return {false, fmt::format("nothing listens on its $BERTH_PORT, {}", address.port)};
    }
    if (http_path.empty()) return {true};
    http::request<http::string_body> request(http::verb::get, http_path, 11);
    request.set(http::field::host, Address{"localhost", address.port}.text());
    request.set(http::field::user_agent, "berth/" BERTH_VERSION);
    request.keep_alive(false);
    stream.write((std::ostringstream() << request).str());
    // The body is read too, since many servers log an error for each connection that is closed before that.
    http::response_parser<http::string_body> parser;
    beast::error_code error;
    const auto deadline = std::chrono::steady_clock::now() + time_to_connect;
    while (!error && !parser.is_done() && std::chrono::steady_clock::now() < deadline)
        http::read_some(stream, stream.inbox, parser, error);
    if (!parser.is_header_done())
        return {true, fmt::format("GET {} has no answer: {}", http_path, error ? error.message() : "it took too long")};
    const unsigned status = parser.get().result_int();
    return {true, status / 100 == 2 ? "" : fmt::format("GET {} is answered with status {}", http_path, status)};
}

HttpResponse HttpClient::exchange(const HttpRequest& request) {
    namespace http = beast::http;
    // The server may refuse before it has read everything, so its answer is read even if writing fails.
    stream_->write(wire_form(request, secret_));
    http::response_parser<http::string_body> parser;
    parser.body_limit(boost::none);
    stream_->inbox.reserve(16 * kibibyte);
    beast::error_code error;
    http::read(*stream_, stream_->inbox, parser, error);
    if (error) throw ConnectionError("lost the connection to the server: " + error.message());

    HttpResponse response{.status = static_cast<int>(parser.get().result_int()),
                          .body = std::move(parser.get().body())};
    for (const auto& field : parser.get()) response.headers[lower(field.name_string())] = field.value();
    return response;
}

size_t HttpClient::read(std::span<char> into) {
    const auto buffer = boost::asio::buffer(into.data(), into.size());
    beast::error_code error;
    if (stream_->inbox.size() == 0) return stream_->read_some(buffer, error);
    const size_t count = boost::asio::buffer_copy(buffer, stream_->inbox.data());
    stream_->inbox.consume(count);
    return count;
}

bool HttpClient::write(std::string_view bytes) {
    return stream_->write(bytes);
}

os::Fd HttpClient::as_socket(std::unique_ptr<HttpClient> client) {
    const BlockingStream& stream = *client->stream_;
    fcntl(stream.socket.get(), F_SETFL, O_NONBLOCK);
    os::tune_for_conversation(stream.socket.get());
    auto [ours, theirs] = os::socket_pair();
    std::thread([client = std::move(client), near = std::move(ours)] {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, nullptr);
        client->stream_->copy_both_ways(near.get());
    }).detach();
    return std::move(theirs);
}

}  // namespace berth::net
