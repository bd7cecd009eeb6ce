#include "transfer/directory_sink.h"

#include <fcntl.h>
#include <unistd.h>

#include <climits>

namespace berth::transfer {

namespace {

std::optional<struct stat> status_at(int directory, const std::string& name) {
    struct stat status{};
    return fstatat(directory, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 ? std::optional(status) : std::nullopt;
}

bool has_same_bytes(const os::Fd& part, const Folder::Place& place) {
    const os::Fd other(openat(place.directory, place.name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    lseek(part.get(), 0, SEEK_SET);
    for (bool has_more = static_cast<bool>(other); has_more;) {
        std::string ours;
        std::string theirs;
        has_more = os::read_some(part.get(), ours);
        os::read_some(other.get(), theirs);
        if (ours != theirs) return false;
    }
    return static_cast<bool>(other);
}

timespec as_timespec(int64_t nanoseconds) {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(std::chrono::nanoseconds(nanoseconds));
    return {seconds.count(), (nanoseconds % std::nano::den + std::nano::den) % std::nano::den};
}

}  // namespace

void DirectorySink::tell(const Item& item, Arrival arrival, const std::string& cause) const {
    listener_(path_of(item), arrival, cause);
}

os::Path DirectorySink::path_of(const Item& item) const {
    return os::Path(folder_.top().native() + '/' + item.path.bytes).lexically_normal();
}

std::optional<Bytes> DirectorySink::consider(const Item& item) {
    try {
        if (!item.trouble.empty()) throw Error(Fault::refused, item.trouble);
        // Git runs what it finds in there.
        if (lower('/' + item.path.bytes + '/').find("/.git/") != std::string::npos)
            fail(Fault::refused, "nothing is copied into .git");
        return consider_at(folder_.place_of(item.path.bytes), item);
    } catch (const Error& error) {
        tell(item, Arrival::failed, error.what());
        return std::nullopt;
    }
}

std::optional<Bytes> DirectorySink::consider_at(const Folder::Place& place, const Item& item) {
    if (item.kind == ItemKind::directory) {
        if (mkdirat(place.directory, place.name.c_str(), 0777) != 0 && errno != EEXIST) fail_errno("create it");
        return std::nullopt;
    }
    if (item.kind == ItemKind::link) return tell(item, put_link(place, item)), std::nullopt;
    if (const auto existing = status_at(place.directory, place.name)) {
        const bool may_be_same = S_ISREG(existing->st_mode) && existing->st_size == item.size;
        // A file keeps its time when it is copied, so this is one from an earlier copy.
        if (may_be_same && modified_ns_of(*existing) == item.modified_ns)
            return tell(item, Arrival::same), std::nullopt;
        if (!may_be_same && !may_overwrite(item)) return tell(item, Arrival::differs), std::nullopt;
    }
    const auto part = status_at(place.directory, part_name_of(item));
    return part && S_ISREG(part->st_mode) ? std::min(part->st_size, item.size) : 0;
}

Arrival DirectorySink::put_link(const Folder::Place& place, const Item& item) const {
    std::string target(PATH_MAX, '\0');
    const ssize_t length = readlinkat(place.directory, place.name.c_str(), target.data(), target.size());
    if (length >= 0 && target.substr(0, static_cast<size_t>(length)) == item.target.bytes) return Arrival::same;
    if (status_at(place.directory, place.name) && !may_overwrite(item)) return Arrival::differs;
    unlinkat(place.directory, place.name.c_str(), 0);
    if (symlinkat(item.target.bytes.c_str(), place.directory, place.name.c_str()) != 0) fail_errno("make the link");
    return Arrival::copied;
}

os::Fd DirectorySink::open_part(const Item& item, Bytes offset) {
    const int directory = folder_.place_of(item.path.bytes).directory;
    os::Fd part(openat(directory, part_name_of(item).c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (!part || ftruncate(part.get(), offset) != 0 || lseek(part.get(), offset, SEEK_SET) < 0)
        fail_errno("write " + (folder_.top() / item.path.bytes).string());
    return part;
}

Arrival DirectorySink::put_in_place(const Folder::Place& place, const std::string& part, const Item& item) const {
    const os::Fd file(openat(place.directory, part.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    if (status_at(place.directory, place.name)) {
        if (has_same_bytes(file, place)) return Arrival::same;
        if (!may_overwrite(item)) return Arrival::differs;
    }
    const std::array times{timespec{.tv_nsec = UTIME_OMIT}, as_timespec(item.modified_ns)};
    // Some file systems, such as Windows shares, have neither.
    fchmod(file.get(), static_cast<mode_t>(item.mode) & 0777);
    futimens(file.get(), times.data());
    if (renameat(place.directory, part.c_str(), place.directory, place.name.c_str()) != 0) fail_errno("write it");
    return Arrival::copied;
}

void DirectorySink::finish(const Item& item, os::Fd part) {
    // NFS reports a failed write only here.
    if (close(part.release()) != 0) fail_errno("write " + (folder_.top() / item.path.bytes).string());
    const Folder::Place place = folder_.place_of(item.path.bytes);
    const std::string name = part_name_of(item);
    try {
        if (!item.trouble.empty()) throw Error(Fault::refused, item.trouble);
        tell(item, put_in_place(place, name, item));
    } catch (const Error& error) {
        tell(item, Arrival::failed, error.what());
    }
    unlinkat(place.directory, name.c_str(), 0);
}

}  // namespace berth::transfer
