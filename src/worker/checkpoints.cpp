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
    drop_spare();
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
    if (spare_ && serves_one_user_ && launch.id.number == 1 && rename(spare_->c_str(), directory.c_str()) == 0)
        spare_.reset();
    return directory;
}

void Checkpoints::release(const os::Path& directory) {
    os::Path spare = directory.parent_path() / spare_name_;
    if (spare_ || !serves_one_user_ || !is_as_new(directory) || rename(directory.c_str(), spare.c_str()) != 0) {
        rmdir(directory.c_str());
        return;
    }
    spare_ = std::move(spare);
    if (!expiry_.is_pending()) expiry_.start(spare_time, [this] { drop_spare(); });
}

void Checkpoints::drop_spare() {
    if (spare_) rmdir(spare_->c_str());
    spare_.reset();
}

}  // namespace berth::worker
