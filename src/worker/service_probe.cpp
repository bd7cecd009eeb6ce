#include "worker/service_probe.h"

#include "net/http_client.h"

namespace berth::worker {
namespace {

// A server that listens on every address answers on this one too, whereas one that is bound to localhost does not.
constexpr const char* other_loopback_address = "127.0.0.2";

Readiness find_readiness(LaunchId id, int port, const std::string& http_path) {
    net::ProbeAnswer answer = net::probe({other_loopback_address, port}, http_path);
    if (answer.has_connected) return {id, port, std::move(answer.trouble)};
    answer = net::probe({"127.0.0.1", port}, http_path);
    // It may have begun to listen between the two.
    const bool is_loopback_only = answer.has_connected && !net::probe({other_loopback_address, port}, "").has_connected;
    return {id, port, std::move(answer.trouble), is_loopback_only};
}

}  // namespace

ServiceProbe::ServiceProbe(net::Loop& loop, LaunchId id, int port, std::string http_path, Report report)
    : loop_(loop), id_(id), port_(port), http_path_(std::move(http_path)), report_(std::move(report)), timer_(loop) {
    ask();
}

void ServiceProbe::ask() {
    const auto found = std::make_shared<Readiness>();
    loop_.offload([found, id = id_, port = port_, path = http_path_] { *found = find_readiness(id, port, path); },
                  lifetime_.guard([this, found] {
                      timer_.start(pause_between_probes, [this] { ask(); });
                      report_(*found);
                  }));
}

}  // namespace berth::worker
