#include "worker/keeper_link.h"

#include <sys/socket.h>

#include <array>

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
    const pid_t pid = os::spawn_daemon(os::running_executable, {"keeper", socket}, environment, theirs.get());
    return std::make_unique<KeeperLink>(loop, std::move(ours), socket.filename(), pid);
}

std::unique_ptr<KeeperLink> KeeperLink::adopt(net::Loop& loop, const os::Path& socket) {
    os::Fd connection = os::connect_to(socket);
    if (!connection && errno != ENOENT && errno != ECONNREFUSED) fail_errno("reach the keeper at " + socket.string());
    return connection ? std::make_unique<KeeperLink>(loop, std::move(connection), socket.filename(), 0) : nullptr;
}

KeeperLink::KeeperLink(net::Loop& loop, os::Fd connection, std::string name, pid_t child)
    : connection_(std::move(connection)),
      name_(std::move(name)),
      child_(child),
      watch_(loop, connection_.get(), [this] { read(); }) {
    // A frozen keeper must not hold up the loop for long.
    const timeval limit{.tv_sec = 5};
    setsockopt(connection_.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

KeeperLink::~KeeperLink() {
    if (child_ > 0) os::reap_in_background(child_);
}

void KeeperLink::send(const keeper::Order& order) {
    if (!os::write_line(connection_.get(), order)) shutdown(connection_.get(), SHUT_RDWR);
}

void KeeperLink::read() {
    std::array<char, 4096> buffer;
    const ssize_t count = recv(connection_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (count <= 0) {
        Handlers(handlers_).on_gone();
        return;
    }
    inbox_.append(buffer.data(), static_cast<size_t>(count));
    for (const std::weak_ptr alive = alive_; !alive.expired();) {
        const auto report = os::take_line<keeper::Report>(inbox_);
        if (!report) return;
        Handlers(handlers_).on_report(*report);
    }
}

}  // namespace berth::worker
