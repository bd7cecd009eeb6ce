#include "dashboard/dashboard.h"

#include <unistd.h>

#include <csignal>

#include "client/client.h"
#include "dashboard/files.h"
#include "dashboard/gate.h"
#include "dashboard/watch.h"
#include "net/http_server.h"
#include "os/machine.h"
#include "terminal/terminal.h"

namespace berth::dashboard {
namespace {

// Trusted types make the browser refuse every way of turning a string into markup.
constexpr const char* content_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

net::HttpResponse hardened(net::HttpResponse response) {
    response.headers["content-security-policy"] = content_policy;
    response.headers["x-content-type-options"] = "nosniff";
    response.headers["cross-origin-resource-policy"] = "same-origin";
    response.headers["referrer-policy"] = "same-origin";
    response.headers["cache-control"] = "no-store";
    return response;
}

net::HttpResponse embedded_file(const std::string& name) {
    static const net::Fields types{
        {".html", "text/html"}, {".css", "text/css"}, {".js", "text/javascript"}, {".svg", "image/svg+xml"}};
    const auto file = web_files().find(name);
    if (file == web_files().end()) fail(Fault::not_found, "the dashboard does not serve /{}", name);
    return {.headers = {{"content-type", types.at(name.substr(name.rfind('.'))) + "; charset=utf-8"}},
            .body = std::string(file->second)};
}

class Dashboard {
public:
    explicit Dashboard(net::Loop& loop) : loop_(loop), watch_(loop) {}

    const std::string& secret() const { return secret_; }

    net::HttpService service() {
        return {.screen =
                    [this](const net::HttpRequest& request) {
                        admit_to_dashboard(request, secret_);
                        return net::Admission{.holder = "owner"};
                    },
                .handle = std::bind_front(&Dashboard::handle, this)};
    }

private:
    void handle(net::HttpRequest request, const net::Respond& respond) {
        request.path = admit_to_dashboard(request, secret_);
        if (is_forwarded(request.method, request.path)) return forward(std::move(request), respond);
        if (request.method != "GET") fail(Fault::not_found, "the dashboard does not take that {}", request.method);
        respond(hardened(own_answer(request.path)));
    }

    net::HttpResponse own_answer(const std::string& path) {
        constexpr std::string_view memory = "/memory/";
        if (path.empty()) return {.status = 302, .headers = {{"location", "/" + secret_ + "/"}}};
        if (path == "/changes") return watch_.event_stream();
        if (path.starts_with(memory)) {
            const JobId job = parse_integer(path.substr(memory.size()), 1, last_possible_id);
            return net::json_response(to_json(watch_.memory().samples_of(job)));
        }
        return embedded_file(path == "/" ? "index.html" : path.substr(1));
    }

    void forward(net::HttpRequest request, const net::Respond& respond) {
        request.headers.clear();
        request.query.erase("wait");  // a long poll would hold a thread, and would start a stopped server again
        const auto response = std::make_shared<net::HttpResponse>(net::HttpResponse{.status = 502});
        loop_.offload([response, request = std::move(request)] { *response = ask_running_server(request); },
                      [response, respond] {
                          std::erase_if(response->headers, [](const auto& header) {
                              return header.first != "content-type" && !header.first.starts_with("berth-");
                          });
                          respond(hardened(std::move(*response)));
                      });
    }

    net::Loop& loop_;
    ServerWatch watch_;
    std::string secret_ = os::random_hex(16);
};

}  // namespace

void serve(int wanted_port) {
    Client().connect();
    net::Loop loop;
    Dashboard dashboard(loop);
    net::HttpServer server(loop, dashboard.service());
    const int port = server.serve_tcp({"127.0.0.1", wanted_port});
    // There is nothing to save, and requests may still be under way on other threads.
    loop.on_signals({SIGINT, SIGTERM}, [](int /*signal*/) { _exit(0); });
    print(fmt::format("http://127.0.0.1:{}/{}/\n", port, dashboard.secret()));
    if (is_terminal(STDERR_FILENO)) {
        say("whoever has this address can see and change your jobs; Ctrl-C ends the dashboard");
        say(fmt::format("from another machine, first run: ssh -L {0}:127.0.0.1:{0} THIS_HOST", port));
    }
    loop.run();
}

}  // namespace berth::dashboard
