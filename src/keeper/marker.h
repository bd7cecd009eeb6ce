#pragma once

#include "keeper/messages.h"

namespace berth::keeper {

// What a keeper has noted of one launch. The members are appended in this order, a line each.
// Nothing is synced: within one boot the page cache is enough, and after a reboot no outcome means `lost`.
struct Marker {
    std::optional<LaunchId> id;
    std::optional<Custody> custody;
    std::optional<int> pid;
    std::optional<int64_t> spawned_by_ticks;
    std::optional<api::Ended> ended;
};
BOOST_DESCRIBE_STRUCT(Marker, (), (id, custody, pid, spawned_by_ticks, ended))

// Empty if there is no such file, or nothing in it yet. A torn line is ignored.
Marker read_marker(const os::Path& path, LaunchId id);

// A keeper's notes on its launches. Each launch's marker is a hard link to this file, since making and removing a file
// would cost a short job more than all the notes do.
class Notebook {
public:
    Notebook() = default;
    Notebook(const Notebook&) = delete;
    Notebook& operator=(const Notebook&) = delete;
    ~Notebook();

    // Makes the marker, which only one keeper can, and which is the right to launch. On failure errno has the cause.
    bool claim(const Assignment& job);
    bool note(const Marker& entry);

private:
    void close();

    os::Path path_;
    os::Fd file_;
    size_t size_ = 0;
};

}  // namespace berth::keeper
