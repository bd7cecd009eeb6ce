// This machine's ports and network interfaces.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "os/fd.h"

namespace berth::os {

bool port_is_free(int port);

// The name of the interface that has this IP address.
std::optional<std::string> interface_with(const std::string& address);

// Whether the name leads to an address.
bool is_known_host(const std::string& name);

// On 127.0.0.1. For port 0 the kernel picks one. Throws if it cannot.
Fd listen_on_loopback(int port);
int port_of(const Fd& listener);
// The user whose program has made a connection to a listener on loopback, unless the kernel does not say.
std::optional<uid_t> user_behind(const Fd& connection);

// By IPv4 or IPv6. It is empty, with the cause in errno, if nothing answers.
Fd connect_to_loopback(int port);

// Sends small writes at once, and has the kernel find out within a minute that an idle TCP connection is dead.
void tune_for_conversation(int socket);

}  // namespace berth::os
