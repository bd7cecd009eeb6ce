#include "os/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"

namespace berth::os {

std::optional<std::string> read_file(const Path& path, Bytes limit) {
    const Fd file = open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (!file) return std::nullopt;
    std::string content;
    errno = 0;
    while (std::ssize(content) < limit && read_some(file.get(), content)) {
    }
    if (errno != 0) return std::nullopt;
    return content;
}

std::string read_part(const Path& path, Bytes offset, Bytes count) {
    const Fd file = open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat status{};
    if (!file || fstat(file.get(), &status) != 0) return {};
    std::string part(static_cast<size_t>(std::clamp<Bytes>(status.st_size - offset, 0, count)), '\0');
    const ssize_t got = TEMP_FAILURE_RETRY(pread(file.get(), part.data(), part.size(), offset));
    if (got < 0) fail_errno("read " + path.string());
    part.resize(static_cast<size_t>(got));
    return part;
}

Bytes file_size(const Path& path) {
    struct stat status{};
    return stat(path.c_str(), &status) == 0 ? status.st_size : 0;
}

void replace_file(const Path& path, std::string_view content, mode_t mode) {
    const Path draft = fmt::format("{}.{}.new", path.string(), getpid());
    const Fd file = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, mode);
    const bool written =
        file && fchmod(file.get(), mode) == 0 && write_all(file.get(), content) && fsync(file.get()) == 0;
    if (written && rename(draft.c_str(), path.c_str()) == 0) return;
    const int cause = errno;
    unlink(draft.c_str());
    fail(Fault::system, "cannot write {}: {}", path.string(), errno_text(cause));
}

void make_directory(const Path& path, mode_t mode) {
    if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return;
    if (errno == ENOENT && path.has_relative_path()) {
        make_directory(path.parent_path(), mode);
        if (mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return;
    }
    fail_errno("create the directory " + path.string());
}

bool exists(const Path& path) {
    return access(path.c_str(), F_OK) == 0;
}

Strings list_directory(const Path& path) {
    Strings names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
        names.push_back(entry->path().filename());
    }
    return names;
}

void remove_quietly(const Path& path) {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
}

Fd try_lock(const Path& path) {
    Fd file = open_file(path, O_RDWR | O_CREAT);
    if (file && flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
    if (errno == EWOULDBLOCK) return {};
    fail_errno("lock " + path.string());
}

}  // namespace berth::os
