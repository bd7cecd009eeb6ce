#pragma once

#include <memory>
#include <span>

#include "base/units.h"
#include "net/credentials.h"
#include "net/http.h"

namespace berth::net {

// Above the longest wait that the server holds a request for.
constexpr std::chrono::seconds time_to_answer = 90s;

// The connection failed or broke, as opposed to the server saying no. The request may or may not have arrived.
class ConnectionError : public Error {
public:
    explicit ConnectionError(const std::string& message) : Error(Fault::unavailable, message) {}
};

struct BlockingStream;

// One blocking connection. It has no event loop, which keeps a client's start quick.
class HttpClient {
public:
    explicit HttpClient(os::Fd unix_socket);
    explicit HttpClient(const Invitation& invitation);
    HttpClient(const HttpClient&) = delete;
    HttpClient& operator=(const HttpClient&) = delete;
    ~HttpClient();

    HttpResponse exchange(const HttpRequest& request);

    // For the stream that follows an answer with status 101. They give 0 and false once it has ended or broken.
    size_t read(std::span<char> into);
    bool write(std::string_view bytes);

    // For such a stream that is used both ways at once. A thread copies between it and the socket that this returns.
    static os::Fd as_socket(std::unique_ptr<HttpClient> client);

private:
    std::unique_ptr<BlockingStream> stream_;
    std::string secret_;
};

// Says what is wrong if that address takes no connection or, with a path, does not answer a GET with a status of 2xx.
struct ProbeAnswer {
    bool has_connected = false;
    std::string trouble;
};
ProbeAnswer probe(const Address& address, const std::string& http_path);

}  // namespace berth::net
