#pragma once

#include <optional>

#include "net/loop.h"
#include "os/fd.h"

namespace berth::net {

// Tells the loop of changes to files, with inotify. It does not see what other hosts do to a shared file system.
class FileWatch {
public:
    // It is given the number that add() returned.
    using OnChange = std::function<void(int watch)>;

    FileWatch(Loop& loop, OnChange on_change) : loop_(loop), on_change_(std::move(on_change)) {}

    // `events` are those of inotify(7). Nothing on failure, with the cause in errno.
    std::optional<int> add(const os::Path& path, uint32_t events);
    void remove(int watch);

private:
    void read_events();

    Loop& loop_;
    OnChange on_change_;
    os::Fd inotify_;  // opened when it is first needed, since a user may have only 128
    std::optional<ReadWatch> readable_;
};

}  // namespace berth::net
