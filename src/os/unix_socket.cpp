#include "os/unix_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstring>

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

// It gets its name last, since a client that met it before it had its mode would take it for another user's.
Fd listen_at(const Path& path, mode_t mode) {
    Fd listener = new_socket();
    const Path draft = path.string() + ".new";
    unlink(draft.c_str());
    const auto bind_to = [&](const sockaddr* address, socklen_t size) { return bind(listener.get(), address, size); };
    if (!with_address(draft, bind_to) || chmod(draft.c_str(), mode) != 0 || listen(listener.get(), SOMAXCONN) != 0 ||
        rename(draft.c_str(), path.c_str()) != 0) {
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

ssize_t send_with_descriptors(int socket, std::string_view bytes, const std::deque<Fd>& descriptors) {
    iovec data{const_cast<char*>(bytes.data()), bytes.size()};
    msghdr message{.msg_iov = &data, .msg_iovlen = 1};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(most_descriptors_at_once * sizeof(int))> control{};
    if (!descriptors.empty()) {
        ensure(descriptors.size() <= most_descriptors_at_once, "descriptors are sent a few at a time");
        std::vector<int> numbers;
        for (const Fd& each : descriptors) numbers.push_back(each.get());
        const size_t size = numbers.size() * sizeof(int);
        message.msg_control = control.data();
        message.msg_controllen = CMSG_SPACE(size);
        auto* header = reinterpret_cast<cmsghdr*>(control.data());
        header->cmsg_len = CMSG_LEN(size);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        std::memcpy(CMSG_DATA(header), numbers.data(), size);
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool read_with_descriptors(int socket, std::string& into, std::deque<Fd>& descriptors) {
    std::array<char, 65'536> buffer;
    iovec data{buffer.data(), buffer.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(most_descriptors_at_once * sizeof(int))> control{};
    msghdr message{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
    const ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (count <= 0) return false;
    into.append(buffer.data(), static_cast<size_t>(count));
    if (const cmsghdr* header = CMSG_FIRSTHDR(&message)) {
        std::vector<int> numbers((header->cmsg_len - CMSG_LEN(0)) / sizeof(int));
        std::memcpy(numbers.data(), CMSG_DATA(header), numbers.size() * sizeof(int));
        for (const int number : numbers) descriptors.emplace_back(number);
    }
    return true;
}

bool write_with_descriptors(int socket, std::string_view bytes, const std::deque<Fd>& descriptors) {
    const ssize_t sent = send_with_descriptors(socket, bytes, descriptors);
    return sent > 0 && write_all(socket, bytes.substr(static_cast<size_t>(sent)));
}

Fd listen_abstractly(const std::string& name) {
    Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const auto bind_to = [&](const sockaddr* address, socklen_t size) { return bind(listener.get(), address, size); };
    if (!with_address('\0' + name, bind_to) || listen(listener.get(), SOMAXCONN) != 0) fail_errno("listen at " + name);
    return listener;
}

Fd connect_abstractly(const std::string& name) {
    return connect_to('\0' + name);
}

ucred peer_of(int socket) {
    ucred credentials{};
    socklen_t size = sizeof credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) fail_errno("identify a socket's peer");
    return credentials;
}

}  // namespace berth::os
