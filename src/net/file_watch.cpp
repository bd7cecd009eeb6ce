#include "net/file_watch.h"

#include <sys/inotify.h>

#include <cstring>

namespace berth::net {

std::optional<int> FileWatch::add(const os::Path& path, uint32_t events) {
    if (!inotify_) {
        inotify_ = os::Fd(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
        if (!inotify_) return std::nullopt;
        readable_.emplace(loop_, inotify_.get(), [this] { read_events(); });
    }
    const int watch = inotify_add_watch(inotify_.get(), path.c_str(), events);
    return watch < 0 ? std::nullopt : std::optional(watch);
}

void FileWatch::remove(int watch) {
    inotify_rm_watch(inotify_.get(), watch);
}

void FileWatch::read_events() {
    std::string events;
    os::read_some(inotify_.get(), events);
    inotify_event event{};
    for (size_t at = 0; at + sizeof event <= events.size(); at += sizeof event + event.len) {
        std::memcpy(&event, &events[at], sizeof event);
        on_change_(event.wd);
    }
}

}  // namespace berth::net
