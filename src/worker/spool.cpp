#include "worker/spool.h"

#include <unistd.h>

#include <thread>

#include "os/files.h"
#include "os/machine.h"

namespace berth::worker {

Spool::Spool(os::Path directory) : directory_(std::move(directory)), boot_id_(os::boot_id()) {
    os::make_directory(directory_ / "keepers");
    // A worker that was just killed holds the lock until its last thread, or a keeper that it was starting, lets go.
    lock_ = os::try_lock(directory_ / "lock");
    for (int tries = 0; !lock_ && tries < 100; ++tries) {
        std::this_thread::sleep_for(10ms);
        lock_ = os::try_lock(directory_ / "lock");
    }
    if (!lock_) {
        fail(Fault::refused, "a worker with this name is already running here (in {}); give this one another --name",
             directory_.string());
    }
    os::make_directory(directory_ / "markers" / boot_id_);
    id_ = os::read_file(directory_ / "id").value_or("");
    if (id_.empty()) os::replace_file(directory_ / "id", id_ = os::random_hex(8));
}

os::Path Spool::marker(LaunchId id) const {
    return fmt::format("{}/markers/{}/{}.{}", directory_.native(), boot_id_, id.job, id.number);
}

void Spool::clear_away_keeper(const std::string& keeper) const {
    unlink(keeper_socket(keeper).c_str());
    unlink((directory_ / "markers" / boot_id_ / keeper).c_str());
}

std::vector<Spool::Entry> Spool::markers() const {
    std::vector<Entry> entries;
    for (const auto& boot : os::list_directory(directory_ / "markers")) {
        const os::Path folder = directory_ / "markers" / boot;
        for (const auto& name : os::list_directory(folder)) {
            const Strings parts = split(name, ".");
            const auto job = parts.size() == 2 ? to_integer(parts[0]) : std::nullopt;
            const auto number = job ? to_integer(parts[1]) : std::nullopt;
            if (job && number) entries.push_back({{*job, static_cast<int>(*number)}, folder / name, boot == boot_id_});
            if (parts.size() == 1) unlink((folder / name).c_str());
        }
        if (boot != boot_id_) rmdir(folder.c_str());  // only if it is empty
    }
    return entries;
}

}  // namespace berth::worker
