#pragma once

#include <string>

#include "base/address.h"
#include "os/fd.h"

namespace berth::net {

// All that it takes to reach a server over TLS, trust it and be let in. People see it as one string.
struct Invitation {
    Address address;
    std::string fingerprint;  // SHA-256 of the server's certificate
    std::string secret;

    std::string text() const;
};

// Its errors never repeat the text, which holds a secret.
Invitation parse_invitation(std::string_view text);

// A key and a self-signed certificate, as PEM.
std::string new_key_and_certificate();

// Makes those in that file unless it exists. Returns the fingerprint.
std::string ensure_certificate(const os::Path& file);

}  // namespace berth::net
