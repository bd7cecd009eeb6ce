#include "base/address.h"

#include <cctype>

#include "base/error.h"
#include "base/text.h"

namespace berth {

std::string Address::text() const {
    return contains(host, ':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

Address parse_address(std::string_view text) {
    text = trim(text);
    const size_t colon = text.rfind(':');
    const auto port = colon == std::string_view::npos ? std::nullopt : to_integer(text.substr(colon + 1));
    std::string_view host = text.substr(0, colon);
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    if (bracketed) host = host.substr(1, host.size() - 2);
    const auto allowed = [&](unsigned char c) {
        return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || (bracketed && c == ':');
    };
    if (!port || *port < 0 || *port > 65535 || !std::ranges::all_of(host, allowed)) {
        fail(Fault::usage, "'{}' is not an address; write it like 0.0.0.0:7420 or head:7420", text);
    }
    return {host.empty() ? "0.0.0.0" : std::string(host), static_cast<int>(*port)};
}

std::string parse_host_name(std::string_view text) {
    const std::string_view host = trim(text);
    const auto is_allowed = [](unsigned char c) {
        return std::isalnum(c) != 0 || contains(std::string_view(".:-_%"), c);
    };
    const bool has_port = std::ranges::count(host, ':') == 1;
    if (host.empty() || host.size() > 253 || has_port || !std::ranges::all_of(host, is_allowed))
        fail(Fault::usage, "'{}' is not a host's name or IP address; write one like 10.0.0.7, without a port", text);
    return std::string(host);
}

bool is_loopback(std::string_view ip) {
    return ip.starts_with("127.") || ip == "::1";
}

}  // namespace berth
