#include "store/job_directories.h"

#include "base/digest.h"
#include "base/json_mapping.h"

namespace berth::store {

namespace {

std::string workspaces_of(JobId batch) {
    return fmt::format("workspaces of {}", batch);
}

std::string name_of(const JobDirectory& directory) {
    return sha256_hex(directory.worker + '/' + directory.path.bytes);
}

std::string stale_on(const std::string& worker) {
    return "stale directories on " + worker;
}

}  // namespace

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

void forget_stale_directory(Store& store, const JobDirectory& directory) {
    store.remove_record(stale_on(directory.worker), name_of(directory));
}

std::vector<JobDirectory> stale_directories_on(const Store& store, const std::string& worker) {
    std::vector<JobDirectory> directories;
    for (const auto& [name, text] : store.records(stale_on(worker)))
        directories.push_back(from_json<JobDirectory>(text));
    return directories;
}

}  // namespace berth::store
