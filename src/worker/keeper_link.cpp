#include "worker/keeper_link.h"

#include "os/spawn.h"
#include "os/unix_socket.h"

namespace berth::worker {

std::unique_ptr<KeeperLink> KeeperLink::spawn(net::Loop& loop, const os::Path& socket) {
    auto [ours, theirs] = os::socket_pair();
    // A keeper needs nothing of the worker's environment, except what it takes to start this binary.
    os::Environment environment = os::own_environment();
    std::erase_if(environment, [](const auto& entry) {
        return entry.first != "LD_LIBRARY_PATH" && !entry.first.ends_with("SAN_OPTIONS");
    });
    const pid_t pid = os::spawn_daemon(os::running_executable, {"keeper", socket}, environment, {theirs.get()});
    return std::make_unique<KeeperLink>(loop, std::move(ours), socket.filename(), pid);
}

std::unique_ptr<KeeperLink> KeeperLink::adopt(net::Loop& loop, const os::Path& socket) {
    os::Fd connection = os::connect_to(socket);
    if (!connection && errno != ENOENT && errno != ECONNREFUSED) fail_errno("reach the keeper at " + socket.string());
    return connection ? std::make_unique<KeeperLink>(loop, std::move(connection), socket.filename(), 0) : nullptr;
}

KeeperLink::KeeperLink(net::Loop& loop, os::Fd connection, std::string name, pid_t child)
    : name_(std::move(name)),
      child_(child),
      // A handler is copied first, since it may destroy this link.
      link_(
          loop, std::move(connection),
          [this](const std::string& line) { Handlers(handlers_).on_report(from_json<keeper::Report>(line)); },
          [this] { Handlers(handlers_).on_gone(); }) {}

KeeperLink::~KeeperLink() {
    if (child_ > 0) os::reap_in_background(child_);
}

}  // namespace berth::worker
