// The directories that jobs have on workers, so that they can be removed with those jobs.
#pragma once

#include "server/store/store.h"

namespace berth::store {

// In place of the name of the server's own worker, which may change.
constexpr const char* servers_machine = "";

// A workspace that a worker has been told to unpack, even if no job came to run there; or a job's checkpoints.
struct JobDirectory {
    std::string worker;
    std::string user;
    RawText path;
    bool is_workspace = true;
    std::string pool;                // The workspace is on a rented worker, which hands it over.
    std::optional<Time> used_until;  // The last job in the workspace ended then.
    std::string disk;                // Checkpoints are removed only if they are on this one.
    int edition = 0;                 // It is that of the code in a workspace.
};
BOOST_DESCRIBE_STRUCT(JobDirectory, (), (worker, user, path, is_workspace, pool, used_until, disk, edition))

void add_workspace(Store& store, JobId batch, const JobDirectory& workspace);
std::vector<JobDirectory> workspaces_of(const Store& store, JobId batch);
// They count as stale until their workers, which may be offline, have removed them. Returns those workers.
Strings give_up_workspaces(Store& store, JobId batch);
void add_stale_directory(Store& store, const JobDirectory& directory);
std::vector<JobDirectory> stale_directories_on(const Store& store, const std::string& worker);
void forget_stale_directory(Store& store, const JobDirectory& directory);

}  // namespace berth::store
