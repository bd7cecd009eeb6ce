#include "os/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sys/statvfs.h>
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

std::optional<Time> last_written(const Path& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return std::nullopt;
    return Time(std::chrono::seconds(status.st_mtim.tv_sec) + Duration(status.st_mtim.tv_nsec / 1'000'000));
}

Bytes space_taken_by(const Path& path) {
    struct stat status{};
    return stat(path.c_str(), &status) == 0 ? status.st_blocks * S_BLKSIZE : 0;
}

std::optional<Disk> disk_of(const Path& path) {
    struct statvfs status{};
    if (statvfs(path.c_str(), &status) != 0 || status.f_blocks == 0) return std::nullopt;
    return Disk{static_cast<Bytes>(status.f_blocks * status.f_frsize),
                static_cast<Bytes>(status.f_bavail * status.f_frsize)};
}

Bytes least_free_space(const Disk& disk) {
    return std::min(256 * mebibyte, disk.size / 8);
}

void require_room(const Path& directory, Bytes size) {
    const auto disk = disk_of(directory);
    if (!disk || disk->available - size >= 2 * least_free_space(*disk)) return;
    fail(Fault::system, "the disk of {} is too full for {} more", directory.string(), format_size(size));
}

std::optional<std::string> why_not_roots_alone(const Path& directory) {
    for (Path step = directory;; step = step.parent_path()) {
        struct stat status{};
        // This also fails for links that form a ring, so the calls below come to an end.
        if (stat(step.c_str(), &status) != 0 || lstat(step.c_str(), &status) != 0)
            return fmt::format("{}: {}", step.string(), errno_text(errno));
        if (status.st_uid != 0) return fmt::format("{} belongs to {}", step.string(), user_name(status.st_uid));
        const bool is_open = (status.st_mode & S_IWOTH) != 0 || ((status.st_mode & S_IWGRP) != 0 && status.st_gid != 0);
        // In a sticky directory, such as /tmp, others cannot replace what is root's.
        const bool protects_its_entries = step != directory && (status.st_mode & S_ISVTX) != 0;
        if (S_ISLNK(status.st_mode)) {
            if (auto cause = why_not_roots_alone(step.parent_path() / std::filesystem::read_symlink(step)))
                return cause;
        } else if (is_open && !protects_its_entries) {
            return fmt::format("other users can write to {}", step.string());
        }
        if (!step.has_relative_path()) return std::nullopt;
    }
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

std::optional<Account> rights_to_write_in(const Path& directory, const std::optional<Account>& user) {
    struct stat status{};
    if (!user || (stat(directory.c_str(), &status) == 0 && status.st_uid == user->uid)) return user;
    if (const auto cause = why_not_roots_alone(directory))
        fail(Fault::refused, "a user's files cannot go to {}, since {}", directory.string(), *cause);
    return std::nullopt;
}

void make_directory_for(const std::optional<Account>& owner, const Path& directory) {
    const std::optional<Account> account = rights_to_write_in(directory.parent_path(), owner);
    const BorrowedRights rights(account);
    make_directory(directory);
    if (owner && !account && lchown(directory.c_str(), owner->uid, owner->gid) != 0)
        fail_errno("give the user " + directory.string());
}

// Some network file systems cannot, and have no need to.
void sync_directory(const Path& directory) {
    fsync(open_file(directory, O_RDONLY | O_DIRECTORY).get());
}

void sync_tree(const Path& directory) {
    constexpr size_t most_single_syncs = 100;
    const auto sync = [](const Path& path) {
        const Fd file = open_file(path, O_RDONLY | O_NONBLOCK);
        if ((!file || fsync(file.get()) != 0) && (errno == EIO || errno == ENOSPC || errno == EDQUOT || errno == EROFS))
            fail_errno("write " + path.string());
    };
    sync(directory);
    sync(directory.parent_path());
    size_t count = 0;
    std::error_code error;
    constexpr auto options = std::filesystem::directory_options::skip_permission_denied;
    for (std::filesystem::recursive_directory_iterator entry(directory, options, error), end; entry != end;
         entry.increment(error)) {
        // That is quicker for many files. But it waits for other programs' writes too, and its failure may be theirs.
        if (++count == most_single_syncs && syncfs(open_file(directory, O_RDONLY).get()) == 0) return;
        const auto status = entry->symlink_status(error);
        if (is_regular_file(status) || is_directory(status)) sync(entry->path());
    }
}

bool exists(const Path& path) {
    return access(path.c_str(), F_OK) == 0;
}

bool is_still_at(const Fd& file, const Path& path) {
    struct stat held{};
    struct stat named{};
    if (stat(path.c_str(), &named) != 0) return errno != ENOENT;
    return fstat(file.get(), &held) != 0 || held.st_ino == named.st_ino;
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
    namespace fs = std::filesystem;
    std::error_code error;
    fs::remove_all(path, error);
    if (error != std::errc::permission_denied) return;
    // A job may have made folders that not even their owner can write to.
    const auto unlock = [](const Path& folder) {
        std::error_code ignored;
        if (fs::is_directory(fs::symlink_status(folder, ignored)))
            fs::permissions(folder, fs::perms::owner_all, fs::perm_options::add, ignored);
    };
    unlock(path);
    for (fs::recursive_directory_iterator entry(path, error), end; entry != end; entry.increment(error)) unlock(*entry);
    fs::remove_all(path, error);
}

Fd try_lock(const Path& path) {
    Fd file = open_file(path, O_RDWR | O_CREAT);
    if (file && flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
    if (errno == EWOULDBLOCK) return {};
    fail_errno("lock " + path.string());
}

}  // namespace berth::os
