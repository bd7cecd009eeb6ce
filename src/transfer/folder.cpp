#include "transfer/folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <climits>

#include "base/error.h"
#include "os/files.h"

namespace berth::transfer {

bool is_plain_name(std::string_view name) {
    return !name.empty() && name.size() <= NAME_MAX && name != "." && name != ".." && !contains(name, '/') &&
           !contains(name, '\0');
}

bool is_plain_path(std::string_view path) {
    if (path.size() >= PATH_MAX) return false;
    for (size_t slash = 0; (slash = path.find('/')) != std::string_view::npos; path.remove_prefix(slash + 1)) {
        if (!is_plain_name(path.substr(0, slash))) return false;
    }
    return is_plain_name(path);
}

std::string path_in(std::string_view folder, std::string_view name) {
    std::string path(folder);
    return path.append(path.empty() ? "" : "/").append(name);
}

Folder::Place Folder::place_of(std::string_view path) {
    if (!is_plain_path(path)) fail(Fault::refused, "'{}' is not a path within the folder", path);
    const size_t slash = path.rfind('/');
    const std::string_view parent = slash == std::string_view::npos ? "" : path.substr(0, slash);
    if (!last_directory_ || parent != last_parent_) {
        os::make_directory(top_, 0777);
        os::Fd directory = os::open_file(top_, O_PATH | O_DIRECTORY);
        if (!directory) fail_errno("open " + top_.string());
        os::Path reached = top_;
        for (const os::Path& step : os::Path(parent)) {
            reached /= step;
            if (mkdirat(directory.get(), step.c_str(), 0777) != 0 && errno != EEXIST)
                fail_errno("create " + reached.string());
            directory = os::Fd(openat(directory.get(), step.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
            if (!directory && errno == ENOTDIR)
                fail(Fault::refused, "{} is a link or a file, not a folder", reached.string());
            if (!directory) fail_errno("open " + reached.string());
        }
        last_directory_ = std::move(directory);
        last_parent_ = parent;
    }
    return {last_directory_.get(), std::string(path.substr(slash + 1))};
}

}  // namespace berth::transfer
