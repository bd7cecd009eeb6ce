// What the server's database says of snapshots and workspaces. Their contents are in store/contents.h.
#pragma once

#include "store/store.h"

namespace berth::store {

// `sign` is 1 for a batch that is added, and -1 for one that is removed.
void count_snapshot_use(Store& store, const Batch& batch, int sign);
bool uses_snapshot(const Store& store, const std::string& user, const std::string& digest);
Strings snapshots_used_by(const Store& store, const std::string& user);

// In place of the name of the server's own worker, which may change.
constexpr const char* servers_machine = "";

// A workspace that a worker has been told to unpack, whether or not a job came to run there; or checkpoints on a
// worker.
struct JobDirectory {
    std::string worker;
    std::string user;
    RawText path;
    bool is_workspace = true;
};
BOOST_DESCRIBE_STRUCT(JobDirectory, (), (worker, user, path, is_workspace))

void add_workspace(Store& store, JobId batch, const JobDirectory& workspace);
// They are then remembered as stale until their workers, which may be offline, have removed them. Returns those
// workers.
Strings give_up_workspaces(Store& store, JobId batch);
void add_stale_directory(Store& store, const JobDirectory& directory);
std::vector<JobDirectory> stale_directories_on(const Store& store, const std::string& worker);
void forget_stale_directory(Store& store, const JobDirectory& workspace);

}  // namespace berth::store
