#pragma once

#include "server/gateway.h"
#include "server/snapshots.h"

namespace berth::server {

// Reaches the workspaces and checkpoint directories of jobs, wherever they are: on this machine, on a worker, or in
// what a rented worker has handed over. That is under `handed_over`, in a folder for each job; a workspace is in its
// batch's.
class JobFiles {
public:
    JobFiles(net::Loop& loop, core::Core& core, Gateway& gateway, Snapshots& snapshots, os::Path handed_over)
        : loop_(loop), core_(core), gateway_(gateway), snapshots_(snapshots), handed_over_(std::move(handed_over)) {}

    // A stream on which the files of that part of an attempt are sent.
    os::Fd open(const Job& job, const AttemptPart& part, api::FileSet set);
    // Answers a stream that a worker has opened.
    void serve(const std::string& worker, const api::StreamToServer& purpose, os::Fd stream);

private:
    os::Path stash_of(const Job& job, const std::string& worker, api::FileSet set) const;
    os::Fd send_stash(const Job& job, const AttemptPart& part, api::FileSet set);
    void send_checkpoints(const Job& job, int rank, os::Fd stream);
    void take_handover(const os::Path& stash, os::Fd stream);

    net::Loop& loop_;
    core::Core& core_;
    Gateway& gateway_;
    Snapshots& snapshots_;
    os::Path handed_over_;
};

}  // namespace berth::server
