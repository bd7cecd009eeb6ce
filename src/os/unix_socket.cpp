#include "os/unix_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>

#include "base/error.h"

namespace berth::os {
namespace {

// An address holds 107 bytes, so a longer path is reached through a descriptor of its directory.
template <class Call>
bool with_address(const Path& path, const Call& call) {
    sockaddr_un address{.sun_family = AF_UNIX};
    std::string name = path;
    Fd directory;
    if (name.size() >= sizeof address.sun_path) {
        directory = open_file(path.parent_path(), O_PATH | O_DIRECTORY);
        if (!directory) return false;
        name = fmt::format("/proc/self/fd/{}/{}", directory.get(), path.filename().string());
    }
    name.copy(address.sun_path, sizeof address.sun_path - 1);
    return call(reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

Fd new_socket() {
    return Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
}

}  // namespace

Fd listen_at(const Path& path, mode_t mode) {
    Fd listener = new_socket();
    unlink(path.c_str());
    const auto bind_to = [&](const sockaddr* address, socklen_t size) { return bind(listener.get(), address, size); };
    if (!with_address(path, bind_to) || chmod(path.c_str(), mode) != 0 || listen(listener.get(), SOMAXCONN) != 0) {
        fail_errno("listen at " + path.string());
    }
    return listener;
}

Fd connect_to(const Path& path) {
    Fd socket = new_socket();
    const auto dial = [&](const sockaddr* address, socklen_t size) { return connect(socket.get(), address, size); };
    return with_address(path, dial) ? std::move(socket) : Fd();
}

std::pair<Fd, Fd> socket_pair() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_errno("make a socket pair");
    return {Fd(ends[0]), Fd(ends[1])};
}

uid_t peer_uid(int socket) {
    ucred credentials{};
    socklen_t size = sizeof credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) fail_errno("identify a socket's peer");
    return credentials.uid;
}

}  // namespace berth::os
