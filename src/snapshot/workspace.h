// A snapshot on a worker's disk. Call all of this as the job's user.
//
//     USER/cache/           see snapshot/cache.h
//     USER/JOB.parent-N/    a copy of a parent's checkpoints, while launch N of that job needs it
//     USER/JOB.parents-N/   the same for all of its parents
//     USER/JOB.container-N/ the home and the /tmp of its container, likewise
//     USER/BATCH/NAME/      the workspace, which is named like the original
//     USER/BATCH/.berth/    the record of what was unpacked, and the module that redirects Python
//     USER/BATCH/OTHER      a link to each neighbour of the original, so that ../data is found
//     USER/BATCH.N/         the same as USER/BATCH/, for the code of the Nth `retry --snapshot`
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "base/ids.h"
#include "model/snapshot.h"
#include "snapshot/contents.h"
#include "transfer/directory_source.h"

namespace berth::snapshot {

// `root` is the worker's directory for workspaces.
os::Path directory_of_user(const os::Path& root, const std::string& user);
os::Path workspace_path(const os::Path& root, const std::string& user, JobId batch, int edition,
                        const Snapshot& snapshot);

// The folders around the workspace with that path.
struct Layout {
    explicit Layout(const os::Path& workspace) : batch(workspace.parent_path()), user(batch.parent_path()) {}

    os::Path cache() const { return user / "cache"; }
    os::Path record() const { return batch / ".berth" / "unpacked"; }
    os::Path contents() const { return batch / ".berth" / "contents"; }
    os::Path inherited() const { return batch / ".berth" / "inherited"; }
    os::Path python() const { return batch / ".berth" / "python"; }
    os::Path home() const { return batch / ".berth" / "home"; }
    os::Path later_links() const { return batch / ".berth" / "later-links"; }
    os::Path setup_lock() const { return batch / ".berth" / "setup-lock"; }
    os::Path setup_scratch() const { return batch / ".berth" / "setup-scratch"; }
    os::Path setup_record() const { return batch / ".berth" / "set-up"; }

    os::Path batch;
    os::Path user;
};

// The workspace appears whole and on disk, or not at all. One that is there already is left as its jobs have made it.
void unpack(const Workspace& workspace, Receiver& receiver);

// Reads back where the workspace with that path was frozen from.
Workspace workspace_at(const os::Path& path);

// With the user's last workspace goes the cache.
void remove_workspace(const os::Path& workspace);

// Files of a workspace that no job of its own has written, with the time of change that each had.
using FileTimes = std::unordered_map<std::string, int64_t>;
FileTimes read_file_times(const os::Path& record);
void write_file_times(const os::Path& record, const FileTimes& files);

// Waits for a --setup that runs there. Unless that has succeeded, the workspace is removed, to be unpacked anew.
void clear_unfinished_setup(const os::Path& workspace);

// Links what was left out, where --setup has made none of its own. Notes, durably, its success and what it has made.
void record_setup(const os::Path& workspace);

// The files in a container's home that may be results, by their paths within it. Programs hide their caches.
std::vector<os::Path> results_in_home(const os::Path& home);

// What jobs have created or changed in a workspace, without its repository, its Python environments and what --setup
// has made.
// A file that is as it was inherited has an origin.
class Changes : public transfer::Source {
public:
    explicit Changes(const os::Path& workspace);

    void each(const std::function<void(transfer::Item)>& visit) override;
    os::Fd open(const transfer::Item& item) override { return files_.open(item); }

    // The same, with what --setup has made.
    void each_since_unpacking(const std::function<void(transfer::Item)>& visit);

private:
    bool is_as_unpacked(const transfer::Item& item);
    std::optional<bool> has_frozen_content(const transfer::Item& item);

    std::optional<std::unordered_map<std::string, std::string>>
        digests_;  // These are read when a file has been touched.
    os::Path workspace_;
    transfer::DirectorySource files_;
    std::unordered_set<std::string> unpacked_;
    int64_t unpacked_at_ns_ = 0;  // Each of those was given this time.
    timespec recorded_at_{};
};

}  // namespace berth::snapshot
