#include "worker/checkpoints.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "os/files.h"

namespace berth::worker {
namespace {

constexpr Duration spare_time = 1s;

bool is_as_new(const os::Path& directory) {
    struct stat status{};
    std::error_code error;
    return lstat(directory.c_str(), &status) == 0 && status.st_mode == (S_IFDIR | 0700) && status.st_uid == geteuid() &&
           std::filesystem::directory_iterator(directory, error) == std::filesystem::directory_iterator() && !error;
}

}  // namespace

Checkpoints::Checkpoints(net::Loop& loop, os::Path fallback, const std::string& spool_id)
    : fallback_(std::move(fallback)), spare_name_(".spare-" + spool_id), expiry_(loop) {}

Checkpoints::~Checkpoints() {
    drop_spares();
}

os::Path Checkpoints::directory_for(const api::Launch& launch) {
    os::Path root = launch.checkpoint_root.bytes;
    if (access(root.c_str(), W_OK) != 0) {
        root = fallback_ / root.filename();
        os::make_directory(root, 0711);
    }
    os::Path directory = root / std::to_string(launch.id.job);
    serves_one_user_ = launch.user.empty();
    // An earlier launch may still be in the job's directory.
    const bool can_take_spare = !spares_.empty() && serves_one_user_ && launch.id.number == 1;
    if (can_take_spare && rename(spares_.back().c_str(), directory.c_str()) == 0) spares_.pop_back();
    return directory;
}

void Checkpoints::release(const os::Path& directory) {
    os::Path spare = directory.parent_path() / fmt::format("{}-{}", spare_name_, spares_.size());
    if (!serves_one_user_ || !is_as_new(directory) || rename(directory.c_str(), spare.c_str()) != 0) {
        rmdir(directory.c_str());
        return;
    }
    spares_.push_back(std::move(spare));
    if (!expiry_.is_pending()) expiry_.start(spare_time, [this] { drop_spares(); });
}

void Checkpoints::drop_spares() {
    for (const os::Path& spare : std::exchange(spares_, {})) rmdir(spare.c_str());
}

}  // namespace berth::worker
