#pragma once

#include <string>
#include <string_view>

#include "os/fd.h"

namespace berth::transfer {

// One step of a path that stays where it is: not empty, `.` or `..`, and with no slash or NUL.
bool is_plain_name(std::string_view name);
// Such names with slashes between them.
bool is_plain_path(std::string_view path);
// `folder` is empty for the top.
std::string path_in(std::string_view folder, std::string_view name);

// A directory into which paths from elsewhere are written. It follows no link below its top, so they stay inside.
class Folder {
public:
    // Where an entry is, for the *at() calls. The descriptor is good until the next call of place_of().
    struct Place {
        int directory = -1;
        std::string name;
    };

    // The directory is made when it is first needed.
    explicit Folder(os::Path top) : top_(std::move(top)) {}

    const os::Path& top() const { return top_; }
    // Makes the directories above it. Throws unless the path is plain, or if a link or a file is in their place.
    Place place_of(std::string_view path);

private:
    os::Path top_;
    std::string last_parent_;
    os::Fd last_directory_;
};

}  // namespace berth::transfer
