#include "snapshot/cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/files.h"

namespace berth::snapshot {

bool Cache::has(const std::string& digest) {
    if (utimensat(AT_FDCWD, (directory_ / digest).c_str(), nullptr, 0) != 0) return false;
    try {
        expand(get(digest), digest, largest_listing);
        return true;
    } catch (const Error&) {
        return false;
    }
}

std::string Cache::get(const std::string& digest) {
    auto compressed = os::read_file(directory_ / digest);
    if (!compressed) throw transfer::Interrupted();  // another process has trimmed it, and the next try fetches it
    return std::move(*compressed);
}

void Cache::put(const std::map<std::string, std::string>& compressed_by_digest) {
    os::make_directory(directory_);
    const os::Path draft = directory_ / fmt::format("{}.part", getpid());
    for (const auto& [digest, compressed] : compressed_by_digest) {
        const os::Fd file = os::open_file(draft, O_WRONLY | O_CREAT | O_TRUNC);
        if (!file || !os::write_all(file.get(), compressed) ||
            rename(draft.c_str(), (directory_ / digest).c_str()) != 0)
            fail_errno("write to " + directory_.string());
    }
}

void Cache::trim(Bytes most) const {
    std::multimap<Time, std::string, std::greater<>> by_last_use;
    for (std::string& name : os::list_directory(directory_)) {
        const Time last_use = os::last_written(directory_ / name).value_or(Time());
        by_last_use.emplace(last_use, std::move(name));
    }
    for (const auto& [last_use, name] : by_last_use) {
        most -= os::space_taken_by(directory_ / name);
        if (most < 0) unlink((directory_ / name).c_str());
    }
}

}  // namespace berth::snapshot
