#include "client/dashboard/dashboard.h"

#include <unistd.h>

#include <csignal>

#include "client/client.h"
#include "client/dashboard/files.h"
#include "client/dashboard/gate.h"
#include "client/render/result_groups.h"
#include "client/terminal/terminal.h"
#include "net/http_server.h"
#include "os/machine.h"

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

// A person who follows an address that no longer works is to read a sentence, not JSON.
bool is_navigation(const net::HttpRequest& request) {
    return request.method == "GET" && request.header("accept").starts_with("text/html");
}

net::HttpResponse in_plain_words(const Error& error) {
    return {.status = net::error_response(error).status,
            .headers = {{"content-type", "text/plain; charset=utf-8"}},
            .body = fmt::format("berth: {}\n", error.what())};
}

// It starts no server, or an open page would undo `berth server stop`.
net::HttpResponse ask_running_server(const net::HttpRequest& request) {
    try {
        Client client;
        if (const auto problem = client.try_connect()) throw Error(Fault::unavailable, *problem);
        return client.exchange_once(request);
    } catch (const Error& error) {
        return net::error_response(error);
    }
}

// The page gets the means of `berth results --group-by` from that command's own code.
net::HttpResponse group_results(const net::HttpRequest& request) try {
    Client client;
    client.start_no_server();
    const cli::ResultsSheet sheet(client, parse_ids(request.parameter("ids").value_or("")));
    cli::ResultGroups groups(sheet, split(request.parameter("by").value_or(""), ","));
    if (const auto key = request.parameter("sort")) groups.sort_by(*key, request.parameter("desc").has_value());
    return net::json_response(groups.json());
} catch (const Error& error) {
    return net::error_response(error);
}

void forward(net::Loop& loop, net::HttpRequest request, const net::Respond& respond,
             net::HttpResponse (*answer)(const net::HttpRequest&) = ask_running_server) {
    request.headers.clear();
    request.query.erase("wait");  // a long poll would hold a thread
    const auto response = std::make_shared<net::HttpResponse>(net::HttpResponse{.status = 502});
    loop.offload([response, answer, request = std::move(request)] { *response = answer(request); },
                 [response, respond] {
                     std::erase_if(response->headers, [](const auto& header) {
                         const std::string& name = header.first;
                         return name != "content-type" && name != api::timing_header && !name.starts_with("berth-");
                     });
                     respond(std::move(*response));
                 });
}

// Answers with the whole of a log as a file, piece by piece. `query` names its attempt and node.
void download_log(net::Loop& loop, JobId job, const net::Fields& query, const net::Respond& respond) {
    const auto request = std::make_shared<net::HttpRequest>(
        net::HttpRequest{.path = job_path(job, "/log"), .query = {{"mixed", "true"}}});
    std::string name = fmt::format("berth-{}", job);
    for (const char* part : {"attempt", "node"}) {
        if (!query.contains(part)) continue;
        request->query[part] = std::to_string(parse_integer(query.at(part), 0, INT32_MAX));
        name += fmt::format("-{}-{}", part, request->query[part]);
    }
    // A refusal can no longer change the status once the file has begun, so it becomes the file's last line.
    const auto more = [&loop, request](const std::function<void(std::string)>& send) {
        if (request->query.at("cursor").empty()) return send("");
        forward(loop, *request, [request, send](net::HttpResponse piece) {
            request->query["cursor"] = piece.header(api::log_header::cursor);
            send(piece.status == 200 ? std::move(piece.body)
                                     : "\nberth: the download was cut short: " + piece.body + "\n");
        });
    };
    forward(loop, *request, [request, name, more, respond](net::HttpResponse first) {
        if (first.status != 200) return respond(std::move(first));
        request->query["cursor"] = first.header(api::log_header::cursor);
        respond({.headers = {{"content-type", "text/plain; charset=utf-8"},
                             {"content-disposition", fmt::format("attachment; filename={}.log", name)}},
                 .body = std::move(first.body),
                 .more = more});
    });
}

class Dashboard {
public:
    explicit Dashboard(net::Loop& loop) : loop_(loop) {}

    const std::string& secret() const { return secret_; }

    net::HttpService service() {
        return {.screen = std::bind_front(&Dashboard::screen, this),
                .handle = std::bind_front(&Dashboard::handle, this)};
    }

private:
    // A navigation without a body is let through, since only the handler can refuse it in words.
    net::Admission screen(const net::HttpRequest& request) const {
        const bool has_body =
            request.headers.contains("content-length") || request.headers.contains("transfer-encoding");
        try {
            admit_to_dashboard(request, secret_);
            return {.holder = "owner"};
        } catch (const Error&) {
            if (!is_navigation(request) || has_body) throw;
            return {};
        }
    }

    void handle(net::HttpRequest request, const net::Respond& respond) {
        const bool is_for_a_person = is_navigation(request);
        try {
            route(std::move(request),
                  [respond](net::HttpResponse response) { respond(hardened(std::move(response))); });
        } catch (const Error& error) {
            if (!is_for_a_person) throw;
            respond(hardened(in_plain_words(error)));
        }
    }

    void route(net::HttpRequest request, const net::Respond& respond) {
        constexpr std::string_view logs = "/logs/";
        const std::string path = request.path = admit_to_dashboard(request, secret_);
        if (is_forwarded(request.method, path)) return forward(loop_, std::move(request), respond);
        if (request.method != "GET") fail(Fault::not_found, "the dashboard does not take that {}", request.method);
        if (path == "/groups") return forward(loop_, std::move(request), respond, group_results);
        if (path.starts_with(logs))
            return download_log(loop_, parse_integer(path.substr(logs.size()), 1, last_possible_id), request.query,
                                respond);
        if (path.empty()) return respond({.status = 302, .headers = {{"location", "/" + secret_ + "/"}}});
        respond(embedded_file(path == "/" ? "index.html" : path.substr(1)));
    }

    net::Loop& loop_;
    std::string secret_ = os::random_hex(16);
};

}  // namespace

void serve(int wanted_port) {
    Client().require_own_revision();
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
