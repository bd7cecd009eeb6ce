#pragma once

#include <string>
#include <string_view>

namespace berth {

struct Address {
    std::string host;
    int port = 0;

    std::string text() const;
    bool is_wildcard() const { return host == "0.0.0.0" || host == "::"; }
};

// Reads "head:7420", "[::1]:7420", and ":7420" for every interface.
Address parse_address(std::string_view text);

// Reads a host's name or IP address, without a port.
std::string parse_host_name(std::string_view text);

bool is_loopback(std::string_view ip);

}  // namespace berth
