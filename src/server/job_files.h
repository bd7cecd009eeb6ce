#pragma once

#include "api/streams.h"
#include "net/work_queue.h"
#include "server/gateway.h"
#include "server/snapshots.h"
#include "store/snapshot_records.h"

namespace berth::server {

// Reaches the workspaces and checkpoint directories of jobs, wherever they are: on this machine, on a worker, or in
// what a rented worker has handed over.
class JobFiles {
public:
    JobFiles(net::Loop& loop, core::Core& core, Gateway& gateway, Snapshots& snapshots, os::Path handed_over);

    // A stream on which the files of that attempt, from 0, are sent.
    os::Fd open(const Job& job, const Batch& batch, size_t attempt, api::FileSet set);
    // Answers a stream that a worker has opened.
    void serve(const std::string& worker, const api::StreamToServer& purpose, os::Fd stream);
    // Removes the files of jobs that have been removed.
    void tidy_after(const core::Outbox& outbox);

private:
    os::Path stash_of(const Job& job, const std::string& worker, api::FileSet set) const;
    bool is_here(const RawText& workspace) const;
    os::Fd run_here(api::FileTask task, const std::string& user) const;
    os::Fd run_on(const std::string& worker, api::FileTask task, const std::string& user) const;
    os::Fd send_stash(const os::Path& directory);
    void remove_stale_workspaces(const std::string& worker);
    void remove_in_turn(const std::string& worker, std::vector<store::StaleWorkspace> workspaces);

    net::Loop& loop_;
    core::Core& core_;
    Gateway& gateway_;
    Snapshots& snapshots_;
    os::Path handed_over_;
    std::map<std::string, bool> tidying_;  // by worker, whether more has become stale meanwhile
    net::WorkQueue removals_{loop_, 1};
    net::Lifetime lifetime_;
};

}  // namespace berth::server
