#pragma once

#include "os/fd.h"

namespace berth::os {

// Paths of any length work. The caller must know that no live process listens at `path`: what is there is replaced.
Fd listen_at(const Path& path, mode_t mode);

// Empty, with the cause in errno, if nothing answers.
Fd connect_to(const Path& path);

std::pair<Fd, Fd> socket_pair();
uid_t peer_uid(int socket);

}  // namespace berth::os
