#pragma once

#include <string>
#include <vector>

#include "api/protocol.h"
#include "os/fd.h"

namespace berth::worker {

// A worker's directory: its markers by boot, its keepers' sockets, and logs on their way to the server.
class Spool {
public:
    struct Entry {
        LaunchId id;
        os::Path marker;
        bool from_this_boot = true;
    };

    // Throws if another worker is using the directory.
    explicit Spool(os::Path directory);

    const os::Path& directory() const { return directory_; }
    const std::string& id() const { return id_; }
    const std::string& boot_id() const { return boot_id_; }

    // Empty until this boot's markers are found to have been removed, and different each time that they are. The server
    // then no longer takes a launch with no marker for one that never ran.
    const std::string& markers_id() const { return markers_id_; }

    os::Path marker(LaunchId id) const;
    os::Path keeper_socket(const std::string& keeper) const { return directory_ / "keepers" / keeper; }
    os::Path log(LaunchId id, api::Stream stream) const { return directory_ / "logs" / api::log_name(id, stream); }

    static std::vector<Entry> markers_in(const os::Path& directory);

private:
    void tidy_markers() const;
    std::string establish_markers_id() const;

    os::Path directory_;
    os::Fd lock_;
    std::string id_;
    std::string boot_id_;
    std::string markers_id_;
};

}  // namespace berth::worker
