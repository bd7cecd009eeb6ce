// What the server's database says of snapshots and workspaces. Their contents are in store/contents.h.
#pragma once

#include "store/store.h"

namespace berth::store {

// `sign` is 1 for a batch that is added, and -1 for one that is removed.
void count_snapshot_use(Store& store, const Batch& batch, int sign);
bool uses_snapshot(const Store& store, const std::string& user, const std::string& digest);
Strings snapshots_used_by(const Store& store, const std::string& user);

// In place of a worker that is the server's own, was rented, or has been forgotten.
constexpr const char* no_fixed_worker = "";

// A workspace whose jobs have been removed. It is remembered until its worker, which may be offline, has removed it.
struct StaleWorkspace {
    std::string worker;
    std::string user;
    RawText path;
};
BOOST_DESCRIBE_STRUCT(StaleWorkspace, (), (worker, user, path))

void add_stale_workspace(Store& store, const StaleWorkspace& workspace);
void forget_stale_workspace(Store& store, const StaleWorkspace& workspace);
std::vector<StaleWorkspace> stale_workspaces_on(const Store& store, const std::string& worker);

}  // namespace berth::store
