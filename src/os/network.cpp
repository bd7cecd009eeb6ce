#include "os/network.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <memory>

#include "base/error.h"
#include "os/files.h"

namespace berth::os {

namespace {

sockaddr_in loopback_address(int port) {
    return {
        .sin_family = AF_INET, .sin_port = htons(static_cast<uint16_t>(port)), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

template <class Address>
Fd connect_tcp(int family, const Address& address) {
    Fd connection(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return {};
    return connection;
}

}  // namespace

bool port_is_free(int port) {
    const Fd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(static_cast<uint16_t>(port))};
    return bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 || errno != EADDRINUSE;
}

std::optional<std::string> interface_with(const std::string& address) {
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) return std::nullopt;
    const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> list(first, freeifaddrs);
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        std::array<char, NI_MAXHOST> text{};
        if (entry->ifa_addr != nullptr &&
            getnameinfo(entry->ifa_addr, sizeof(sockaddr_in6), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) ==
                0 &&
            address == text.data())
            return entry->ifa_name;
    }
    return std::nullopt;
}

bool is_known_host(const std::string& name) {
    addrinfo* found = nullptr;
    if (getaddrinfo(name.c_str(), nullptr, nullptr, &found) != 0) return false;
    freeaddrinfo(found);
    return true;
}

Fd listen_on_loopback(int port) {
    Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    const sockaddr_in address = loopback_address(port);
    if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        listen(listener.get(), SOMAXCONN) != 0)
        fail_errno(fmt::format("listen on port {}", port));
    return listener;
}

int port_of(const Fd& listener) {
    sockaddr_in address{};
    socklen_t size = sizeof address;
    getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
    return ntohs(address.sin_port);
}

std::optional<uid_t> user_behind(const Fd& connection) {
    sockaddr_in peer{};
    socklen_t size = sizeof peer;
    if (getpeername(connection.get(), reinterpret_cast<sockaddr*>(&peer), &size) != 0) return std::nullopt;
    // These tables give an address as the number that its bytes make. Over IPv6 it is the last part of a longer one.
    const std::string from = fmt::format("{:08X}:{:04X}", peer.sin_addr.s_addr, ntohs(peer.sin_port));
    const std::string to = fmt::format("{:08X}:{:04X}", htonl(INADDR_LOOPBACK), port_of(connection));
    for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
        for (const std::string& line : split(read_file(table).value_or(""), "\n")) {
            const Strings fields = split(line, " ");
            // A socket that its program has closed has no inode, and is listed as root's.
            if (fields.size() > 9 && fields[1].ends_with(from) && fields[2].ends_with(to) && fields[9] != "0")
                return to_integer(fields[7]);
        }
    }
    return std::nullopt;
}

Fd connect_to_loopback(int port) {
    const sockaddr_in address = loopback_address(port);
    if (Fd connection = connect_tcp(AF_INET, address)) return connection;
    const int cause = errno;
    Fd connection = connect_tcp(
        AF_INET6, sockaddr_in6{.sin6_family = AF_INET6, .sin6_port = address.sin_port, .sin6_addr = in6addr_loopback});
    errno = cause;
    return connection;
}

void tune_for_conversation(int socket) {
    const auto set = [&](int level, int name, int value) { setsockopt(socket, level, name, &value, sizeof value); };
    set(IPPROTO_TCP, TCP_NODELAY, 1);
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
    set(IPPROTO_TCP, TCP_KEEPIDLE, 20);
    set(IPPROTO_TCP, TCP_KEEPINTVL, 10);
    set(IPPROTO_TCP, TCP_KEEPCNT, 4);
}

}  // namespace berth::os
