#include "client/dashboard/gate.h"

#include <array>

#include "base/digest.h"
#include "base/text.h"

namespace berth::dashboard {
namespace {

constexpr std::array forwarded_routes{"GET /metrics",
                                      "GET /v1/server",
                                      "GET /v1/events",
                                      "GET /v1/workers",
                                      "GET /v1/pools",
                                      "GET /v1/queue",
                                      "GET /v1/ids",
                                      "GET /v1/results",
                                      "GET /v1/curves",
                                      "GET /v1/who",
                                      "GET /v1/timeline",
                                      "GET /v1/approvals",
                                      "GET /v1/usage",
                                      "GET /v1/jobs",
                                      "GET /v1/jobs/{id}",
                                      "GET /v1/jobs/{id}/why",
                                      "GET /v1/jobs/{id}/log",
                                      "GET /v1/jobs/{id}/samples",
                                      "POST /v1/actions/cancel",
                                      "POST /v1/actions/hold",
                                      "POST /v1/actions/release",
                                      "POST /v1/actions/retry",
                                      "POST /v1/actions/approve",
                                      "POST /v1/actions/reject"};

// Any port will do, since `ssh -L` may bring it to another. Any other name may be DNS rebinding.
bool is_loopback(const std::string& host) {
    const size_t colon = host.rfind(':');
    const bool has_port = colon != std::string::npos && to_integer(host.substr(colon + 1));
    return contains(Strings{"127.0.0.1", "localhost", "[::1]"}, lower(has_port ? host.substr(0, colon) : host));
}

}  // namespace

std::string admit_to_dashboard(const net::HttpRequest& request, const std::string& secret) {
    const std::string host = request.header("host");
    if (!is_loopback(host)) fail(Fault::forbidden, "the dashboard answers only to 127.0.0.1 and localhost");
    if (request.headers.contains("origin") && request.header("origin") != "http://" + host) {
        fail(Fault::forbidden, "the dashboard takes no requests from other pages");
    }
    // It is in the path, since a browser sends a cookie to every port of the host, whoever listens there.
    const size_t end = std::min(request.path.find('/', 1), request.path.size());
    // Comparing hashes lets the time taken say nothing about the secret.
    if (sha256_hex(request.path.substr(0, end)) != sha256_hex("/" + secret)) {
        fail(Fault::unauthorized, "open the whole address that `berth web` printed; it is new at each start");
    }
    return request.path.substr(end);
}

bool is_forwarded(const std::string& method, const std::string& path) {
    std::string route = method + ' ';
    for (const std::string& segment : split(path, "/")) route += '/' + (to_integer(segment) ? "{id}" : segment);
    return contains(forwarded_routes, route);
}

}  // namespace berth::dashboard
