#pragma once

#include "net/loop.h"
#include "os/fd.h"

namespace berth::net {

// Copies both ways between two streams, until either is closed.
void join_streams(Loop& loop, os::Fd one, os::Fd other);

}  // namespace berth::net
