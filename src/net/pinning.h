#pragma once

#include <openssl/ssl.h>

#include "base/error.h"
#include "net/credentials.h"

namespace berth::net {

// Throws unless the peer of a finished handshake has the invitation's certificate. Call it before sending anything.
void check_pin(const SSL* connection, const Invitation& invitation);

}  // namespace berth::net
