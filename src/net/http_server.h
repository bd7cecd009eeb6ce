#pragma once

#include <functional>
#include <memory>

#include "net/channel.h"
#include "net/http.h"

namespace berth::net {

constexpr Bytes largest_request = 128 * mebibyte;

using Respond = std::function<void(HttpResponse)>;

// What a service makes of a request's header.
struct Admission {
    std::string holder;      // whose allowances a request over TCP counts against; on a Unix socket the peer's do
    bool is_urgent = false;  // it is served even when its holder has no connection left
};

struct HttpService {
    // Sees a request before its body is read, and throws to refuse it.
    std::function<Admission(const HttpRequest&)> screen;
    // Calls `respond` once, now or later; or throws.
    std::function<void(HttpRequest, Respond)> handle;

    // Takes over a screened WebSocket request on TLS.
    std::function<void(const HttpRequest&, std::shared_ptr<Channel>)> upgrade;
};

// Serves HTTP on any number of listeners, within limits on connections, sizes and slowness.
class HttpServer {
public:
    HttpServer(Loop& loop, HttpService service);
    HttpServer(const HttpServer&) = delete;
    HttpServer& operator=(const HttpServer&) = delete;
    ~HttpServer();

    // It takes the place of any earlier one.
    void serve_unix(os::Fd listener);

    // Both return the port. `certificate` holds the key too.
    int serve_tcp(const Address& address);
    int serve_tls(const Address& address, const os::Path& certificate);

    struct Shared;

private:
    std::shared_ptr<Shared> shared_;
};

}  // namespace berth::net
