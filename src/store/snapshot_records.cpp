#include "store/snapshot_records.h"

#include "base/digest.h"
#include "base/json_mapping.h"

namespace berth::store {

namespace {

// Each record of this kind is named by a digest, and says how many batches have it.
std::string uses_of(const std::string& user) {
    return "snapshots of " + user;
}

std::string workspaces_of(JobId batch) {
    return fmt::format("workspaces of {}", batch);
}

std::string name_of(const JobDirectory& workspace) {
    return sha256_hex(workspace.worker + '/' + workspace.path.bytes);
}

std::string stale_on(const std::string& worker) {
    return "stale workspaces on " + worker;
}

}  // namespace

void count_snapshot_use(Store& store, const Batch& batch, int sign) {
    if (!batch.snapshot) return;
    const std::string kind = uses_of(batch.request.user);
    const std::string& digest = batch.snapshot->digest;
    const int64_t uses = to_integer(store.record(kind, digest).value_or("0")).value_or(0) + sign;
    uses > 0 ? store.put_record(kind, digest, std::to_string(uses)) : store.remove_record(kind, digest);
}

bool uses_snapshot(const Store& store, const std::string& user, const std::string& digest) {
    return store.record(uses_of(user), digest).has_value();
}

Strings snapshots_used_by(const Store& store, const std::string& user) {
    Strings digests;
    for (const auto& [digest, uses] : store.records(uses_of(user))) digests.push_back(digest);
    return digests;
}

void add_workspace(Store& store, JobId batch, const JobDirectory& workspace) {
    store.put_record(workspaces_of(batch), name_of(workspace), to_compact_json(workspace));
}

Strings give_up_workspaces(Store& store, JobId batch) {
    Strings workers;
    for (const auto& [name, text] : store.records(workspaces_of(batch))) {
        store.put_record(stale_on(workers.emplace_back(from_json<JobDirectory>(text).worker)), name, text);
        store.remove_record(workspaces_of(batch), name);
    }
    return workers;
}

void add_stale_directory(Store& store, const JobDirectory& directory) {
    store.put_record(stale_on(directory.worker), name_of(directory), to_compact_json(directory));
}

void forget_stale_directory(Store& store, const JobDirectory& workspace) {
    store.remove_record(stale_on(workspace.worker), name_of(workspace));
}

std::vector<JobDirectory> stale_directories_on(const Store& store, const std::string& worker) {
    std::vector<JobDirectory> workspaces;
    for (const auto& [name, text] : store.records(stale_on(worker)))
        workspaces.push_back(from_json<JobDirectory>(text));
    return workspaces;
}

}  // namespace berth::store
