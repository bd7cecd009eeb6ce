#include "dashboard/watch.h"

#include "client/client.h"

namespace berth::dashboard {
namespace {

constexpr Duration watched_interval = 400ms;
constexpr Duration unwatched_interval = 1s;  // as often as workers sample their cards

// An event goes out now and then even if nothing changed: it moves the pages' clocks, and finds the closed ones.
constexpr int most_quiet_looks = 12;

class RunningServer {
public:
    RunningServer() {
        if (const auto problem = client_.try_connect()) throw Error(Fault::unavailable, *problem);
    }

    net::HttpResponse exchange(const net::HttpRequest& request) { return client_.exchange_once(request); }

    net::HttpResponse get(const std::string& path, const net::Fields& query = {}) {
        net::HttpResponse response = exchange({.path = path, .query = query});
        net::throw_if_error(response);
        return response;
    }

private:
    Client client_;
};

}  // namespace

net::HttpResponse ask_running_server(const net::HttpRequest& request) {
    try {
        return RunningServer().exchange(request);
    } catch (const Error& error) {
        return net::error_response(error);
    }
}

ServerWatch::ServerWatch(net::Loop& loop) : loop_(loop), timer_(loop) {
    look();
}

ServerWatch::Sight ServerWatch::look_now() {
    try {
        RunningServer server;
        const std::string next_event = server.get("/v1/events", {{"tail", "0"}}).header(api::next_header);
        const std::string cards = server.get("/v1/gpus").body;
        return {next_event + cards + server.get("/v1/pools").body, from_json<std::vector<api::CardView>>(cards)};
    } catch (const Error&) {
        return {};  // the pages learn the cause from their own requests
    }
}

void ServerWatch::look() {
    const auto sight = std::make_shared<Sight>();
    loop_.offload([sight] { *sight = look_now(); }, [this, sight] { take(*sight); });
}

void ServerWatch::take(const Sight& sight) {
    timer_.start(listeners_.empty() ? unwatched_interval : watched_interval, [this] { look(); });
    memory_.take(sight.cards, wall_clock());
    if (sight.fingerprint == fingerprint_ && ++quiet_looks_ < most_quiet_looks) return;
    fingerprint_ = sight.fingerprint;
    quiet_looks_ = 0;
    ++version_;
    for (const net::Task& tell : std::exchange(listeners_, {})) tell();
}

net::HttpResponse ServerWatch::event_stream() {
    const auto more = [this, told = std::make_shared<int64_t>(-1)](const std::function<void(std::string)>& send) {
        const auto tell = [this, told, send] { send(fmt::format("data: {}\n\n", *told = version_)); };
        if (*told != version_) return tell();
        listeners_.emplace_back(tell);
    };
    return {.headers = {{"content-type", "text/event-stream"}}, .body = "retry: 1000\n\n", .more = more};
}

}  // namespace berth::dashboard
