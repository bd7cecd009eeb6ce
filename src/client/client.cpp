#include "client/client.h"

#include <unistd.h>

#include <thread>

#include "client/autostart.h"
#include "config/owner.h"
#include "os/environment.h"
#include "os/processes.h"
#include "os/unix_socket.h"
#include "os/users.h"

namespace berth {
namespace {

using Clock = std::chrono::steady_clock;

// After `server stop`, a waiting client leaves this long for whoever stopped it to start the next one.
constexpr Duration pause_after_stop = 2s;
constexpr Duration patience_with_transfers = 3min;

net::Invitation named_server(const std::string& text) {
    try {
        return net::parse_invitation(text);
    } catch (const Error& error) {
        fail(Fault::refused, "BERTH_SERVER: {}", error.what());
    }
}

// A job's command and environment must not go to whoever happens to listen there.
void check_peer(const os::Fd& socket, const Home& home) {
    const uid_t peer = os::peer_uid(socket.get());
    if (peer == (home.system ? 0 : geteuid())) return;
    fail(Fault::forbidden, "{} belongs to another user ({}); set BERTH_HOME to a directory of your own",
         home.socket().string(), os::user_name(peer));
}

}  // namespace

std::optional<std::string> Client::try_connect() {
    may_start_server_ = false;
    remote_ = true;
    std::string advice;
    try {
        if (const std::string named = os::variable("BERTH_SERVER"); !named.empty()) {
            connection_ = std::make_unique<net::HttpClient>(named_server(named));
            return std::nullopt;
        }
        remote_ = false;
        const Home home = Home::for_client();
        if (os::Fd socket = os::connect_to(home.socket())) {
            check_peer(socket, home);
            connection_ = std::make_unique<net::HttpClient>(std::move(socket));
            return std::nullopt;
        }
        if (errno == EACCES) {
            fail(Fault::forbidden, "{} belongs to another user; set BERTH_HOME to a directory of your own",
                 home.per_host.string());
        }
        if (home.system)
            return fmt::format("the shared server at {} is not running; root can start it with `berth server start`",
                               home.socket().string());
        const auto owner = other_owner(home);
        may_start_server_ = !owner || owner->invitation.empty();  // which then explains why it cannot start
        if (may_start_server_) return "no server is running";
        remote_ = true;
        advice = fmt::format("; the server of this home is on {}: {}", owner->host, take_over_advice(*owner));
        connection_ = std::make_unique<net::HttpClient>(net::parse_invitation(owner->invitation));
        return std::nullopt;
    } catch (const net::ConnectionError& error) {
        return error.what() + advice;
    }
}

void Client::connect() {
    const auto deadline = Clock::now() + patience_;
    for (Duration pause = 2ms; !connection_; pause = std::min<Duration>(2 * pause, 500ms)) {
        auto problem = try_connect();
        if (problem && is_told_to_start_none_) throw Error(Fault::unavailable, *problem);
        if (problem && may_start_server_) {
            start_server(Home::personal());
            problem = try_connect();
        }
        if (!problem) return;
        // Another client's server may be taking its time over a large database or a slow driver.
        if (Clock::now() > deadline + (may_start_server_ ? 2min : 0min)) throw Error(Fault::unavailable, *problem);
        std::this_thread::sleep_for(pause);
    }
}

net::HttpResponse Client::exchange(const net::HttpRequest& request) {
    constexpr int most_tries = 20;
    const auto began = Clock::now();
    for (int tries = 1;; ++tries) {
        connect();
        const auto sent_at = Clock::now();
        try {
            net::HttpResponse response = connection_->exchange(request);
            if (response.status >= 400) connection_ = nullptr;
            // A command that is already seeing jobs through waits for its turn. Any other is told at once.
            const bool is_busy = net::fault_of(response) == Fault::busy;
            const bool tries_again =
                is_busy ? is_patient() && Clock::now() - began < patience_
                        : response.status == 503 && request.query.contains("wait") && tries < most_tries;
            if (response.header("content-type") == "application/json")
                response.body = with_local_times(std::move(response.body));
            if (!tries_again) return response;
            std::this_thread::sleep_for(pause_after_stop);
        } catch (const net::ConnectionError&) {
            connection_ = nullptr;
            const bool server_is_stuck = Clock::now() - sent_at >= net::time_to_answer;
            if (tries >= most_tries || (server_is_stuck && !is_patient())) throw;
            std::this_thread::sleep_for(10ms * (tries - 1));
        }
    }
}

net::HttpResponse Client::send(const net::HttpRequest& request) {
    net::HttpResponse response = exchange(request);
    net::throw_if_error(response);
    return response;
}

void Client::each_page(const std::string& path, net::Fields query,
                       const std::function<void(const std::string&)>& take) {
    for (const std::string& ids : query.contains("ids") ? in_portions(parse_ids(query["ids"])) : Strings{""}) {
        if (!ids.empty()) query["ids"] = ids, query.erase("from");
        while (true) {
            const net::HttpResponse page = send({.path = path, .query = query});
            take(page.body);
            const std::string next = page.header(api::next_header);
            if (next.empty() || next == std::exchange(query["from"], next)) break;
        }
    }
}

void Client::each_job(const IdRanges& ids, const std::function<void(const api::JobView&)>& visit, Estimates estimates) {
    net::Fields query{{"estimates", estimates == Estimates::fresh ? "true" : "false"}};
    if (count_ids(ids) == 1) return visit(get<api::JobView>(job_path(ids.front().first), query));
    query["ids"] = format_ids(ids);
    each_job_matching(query, visit);
}

void Client::each_job_matching(const net::Fields& query, const std::function<void(const api::JobView&)>& visit) {
    each_page("/v1/jobs", query, [&](const std::string& page) {
        for (const auto& job : from_json<std::vector<api::JobView>>(page)) visit(job);
    });
}

void Client::converse(net::HttpRequest request, const std::function<void(transfer::Wire&)>& talk) {
    request.headers["upgrade"] = net::stream_protocol;
    bool has_begun = false;
    for (auto last_progress = Clock::now();; std::this_thread::sleep_for(100ms)) {
        try {
            send(request);
            const std::shared_ptr<net::HttpClient> stream = std::move(connection_);
            const auto read = [&](std::span<char> into) {
                const size_t count = stream->read(into);
                if (count > 0) last_progress = Clock::now();
                return count;
            };
            transfer::Wire wire(read, std::bind_front(&net::HttpClient::write, stream));
            has_begun = true;
            return talk(wire);
        } catch (const Error& error) {
            // A server or a worker that was there a moment ago is probably restarting.
            const bool may_pass = error.fault() == Fault::busy || (has_begun && error.fault() == Fault::unavailable);
            if (!may_pass || Clock::now() - last_progress > patience_with_transfers) throw;
        }
    }
}

os::Fd Client::open_stream(net::HttpRequest request) {
    request.headers["upgrade"] = net::stream_protocol;
    const auto deadline = Clock::now() + patience_with_transfers;
    for (Duration pause = 10ms;; pause = std::min<Duration>(2 * pause, 500ms)) {
        const net::HttpResponse response = exchange(request);
        if (net::fault_of(response) != Fault::busy || Clock::now() > deadline) {
            net::throw_if_error(response);
            return net::HttpClient::as_socket(std::move(connection_));
        }
        std::this_thread::sleep_for(pause);
    }
}

const api::ServerStatus& Client::status() {
    if (!status_) status_ = get<api::ServerStatus>("/v1/server");
    return *status_;
}

void Client::require_own_revision() {
    if (status().revision < own_revision)
        fail(Fault::refused,
             "the server runs an older berth; upgrade it, and then `berth server stop` lets the new one take over, "
             "while jobs run on");
}

void Client::stop_server(const api::ServerStatus& status, bool kill) {
    const auto process = is_remote() ? std::nullopt : os::find_process(status.pid);
    post("/v1/server/stop", to_json(api::StopRequest{kill}));
    const auto is_running = [&] {
        const auto now = os::find_process(status.pid);
        return process ? now && !now->dead && now->start_ticks == process->start_ticks : !Client().try_connect();
    };
    while (is_running()) std::this_thread::sleep_for(10ms);
}

Strings in_portions(const IdRanges& ids) {
    constexpr ptrdiff_t ranges_per_request = 500;
    Strings portions;
    for (auto first = ids.begin(); first != ids.end();) {
        const auto last = first + std::min(ids.end() - first, ranges_per_request);
        portions.push_back(format_ids({std::exchange(first, last), last}));
    }
    return portions;
}

std::string job_path(JobId id, const char* rest) {
    return fmt::format("/v1/jobs/{}{}", id, rest);
}

}  // namespace berth
