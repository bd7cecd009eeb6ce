#include "server/links/unix_listener.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/log.h"
#include "os/files.h"
#include "os/unix_socket.h"

namespace berth::server {
namespace {

// The socket may be only the first of the files that an `rm -r` removes, and a new one would make that fail.
constexpr Duration pause_after_removal = 200ms;

}  // namespace

UnixListener::UnixListener(net::Loop& loop, const Home& home, const HomeLock& home_lock, net::HttpServer& http,
                           net::Task on_home_lost)
    : home_(home),
      home_lock_(home_lock),
      http_(http),
      on_home_lost_(std::move(on_home_lost)),
      timer_(loop),
      watch_(loop, [this](int /*watch*/) { timer_.start(pause_after_removal, [this] { check(); }); }) {}

void UnixListener::open() {
    http_.serve_unix(os::listen_at(home_.socket(), home_.system ? 0666 : 0600));
    socket_file_ = os::open_file(home_.socket(), O_PATH);
    if (!watch_.add(home_.per_host, IN_DELETE | IN_MOVE | IN_MOVE_SELF))
        log::warn("cannot watch {}, so the socket will not come back if it is removed: {}", home_.per_host.string(),
                  errno_text(errno));
}

void UnixListener::close() {
    if (os::is_still_at(socket_file_, home_.socket())) unlink(home_.socket().c_str());
}

void UnixListener::check() {
    if (os::is_still_at(socket_file_, home_.socket())) return;
    if (!home_lock_.is_in_place()) return on_home_lost_();
    log::warn("{} was removed, and is made again", home_.socket().string());
    try {
        open();
    } catch (const Error& error) {
        log::warn("{}", error.what());
        timer_.start(5s, [this] { check(); });
    }
}

}  // namespace berth::server
