#pragma once

#include <functional>
#include <memory>

#include "api/views.h"
#include "base/json.h"
#include "config/home.h"
#include "net/http_client.h"
#include "transfer/wire.h"

namespace berth {

// Fresh ones cost the server a forecast, so only a command that shows them asks for those.
enum class Estimates { at_hand, fresh };

// Finds the server, starts a personal one if there is none, and rides out its restarts.
class Client {
public:
    // Connects, and starts nothing. Otherwise it says why not.
    std::optional<std::string> try_connect();

    void connect();

    // Throws the server's error, if it answers with one.
    net::HttpResponse send(const net::HttpRequest& request);

    // The same, but a refusal is returned like any answer.
    net::HttpResponse exchange(const net::HttpRequest& request);

    // On the connection that try_connect() made, with no second try that might start a server.
    net::HttpResponse exchange_once(const net::HttpRequest& request) { return connection_->exchange(request); }

    std::string get(const std::string& path, const net::Fields& query = {}) {
        return send({.path = path, .query = query}).body;
    }
    std::string post(const std::string& path, std::string body = "") {
        return send({.method = "POST", .path = path, .body = std::move(body)}).body;
    }

    template <class View>
    View get(const std::string& path, const net::Fields& query = {}) {
        return from_json<View>(get(path, query));
    }

    // Follows a paged list to its end. Its query may have any number of `ids`.
    void each_page(const std::string& path, net::Fields query,
                   const std::function<void(const std::string& body)>& take);

    // One id alone must exist. A range may have gaps where jobs were pruned.
    void each_job(const IdRanges& ids, const std::function<void(const api::JobView&)>& visit,
                  Estimates estimates = Estimates::at_hand);
    void each_job_matching(const net::Fields& query, const std::function<void(const api::JobView&)>& visit);

    // Has `talk` use the stream that answers the request. If that breaks, it starts again on a new one.
    void converse(net::HttpRequest request, const std::function<void(transfer::Wire&)>& talk);

    // The stream that answers the request, as a socket. It waits while the server says that it is busy.
    os::Fd open_stream(net::HttpRequest request);

    // The server is asked only once.
    const api::ServerStatus& status();

    // Throws if the server is older. One of release 1.1.0 would pass over what it does not know.
    void require_own_revision();

    // Stops the server that gave this status, and returns once it has gone. With `kill`, its jobs are cancelled first.
    void stop_server(const api::ServerStatus& status, bool kill);

    // For commands that wait on jobs: an outage of the server may then last much longer before they give up.
    void be_patient(Duration at_most = 10min) { patience_ = std::min<Duration>(at_most, 10min); }

    void start_no_server() { is_told_to_start_none_ = true; }

    // After try_connect() has failed: connect() would start a personal server.
    bool may_start_server() const { return may_start_server_; }
    bool is_remote() const { return remote_; }

private:
    bool is_patient() const { return patience_ >= net::time_to_answer; }

    std::unique_ptr<net::HttpClient> connection_;
    std::optional<api::ServerStatus> status_;
    Duration patience_ = 10s;
    bool remote_ = false;
    bool may_start_server_ = false;
    bool is_told_to_start_none_ = false;
};

std::string job_path(JobId id, const char* rest = "");

// The ids as texts, each short enough for one request.
Strings in_portions(const IdRanges& ids);

}  // namespace berth
