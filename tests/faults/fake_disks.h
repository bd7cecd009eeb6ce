// The disks of the simulated world, with the checkpoint directories on them. Every machine has its own under one and
// the same path. The promises about a job's files are checked here, against what is really on those disks.
#pragma once

#include <gtest/gtest.h>

#include "api/protocol.h"
#include "server/core/jobs/files/copies.h"

namespace berth::testing {

class FakeDisks {
public:
    static constexpr const char* servers = "server";
    static constexpr const char* root = "/checkpoints";
    static constexpr const char* handed_over = "/handed-over";

    using Place = std::pair<std::string, std::string>;  // It is a disk and a path.
    using Saves = std::map<int, int64_t>;               // Each rank's latest save is there, and a later one is greater.

    struct Directory {
        JobId job = 0;
        Saves saves;
        int attempt = 0;      // This is the first launch of the latest attempt that has run in it, or in its source.
        std::set<int> ranks;  // These have run in it.
        int rank_count = 1;
        Saves owed;  // Those of the saves that were made before their attempt was superseded.
    };

    // Call it when the server has planned an attempt. `can_reach` says which disks it could read all that time.
    void expect_start(LaunchId attempt, const std::function<bool(const std::string& disk)>& can_reach);

    // The origin has succeeded.
    void expect_resumption(JobId heir, const Job& origin);

    // Makes the launch's draft, unless a source is out of reach.
    std::optional<Snag> gather(const core::JobTable& table, const std::string& disk, const api::Launch& launch);

    void start(const std::string& disk, const api::Launch& launch);
    void save(const std::string& disk, const api::Launch& launch);
    // Returns whether it has left any files.
    bool end(const std::string& disk, const api::Launch& launch);
    void hand_over(const std::string& disk, const api::Launch& launch);

    // The attempt was lost, or ran only in part.
    void note_unheard_of(LaunchId attempt) { unheard_of_.insert(attempt); }

    void remove(const Place& place);
    void wipe(const std::string& disk);

    void check_has_files(const core::JobTable& table, const Job& succeeded) const;
    void check_has_none(JobId removed) const;

private:
    const Directory* find(const Job& job, const CheckpointCopy& copy) const;
    bool was_lost_after(int newest, LaunchId attempt) const;

    std::map<Place, Directory> directories_;
    std::map<Place, std::set<LaunchId>> writers_;  // The launches that run there.
    std::map<LaunchId, LaunchId> attempt_of_;
    std::map<LaunchId, std::pair<int, Saves>> expected_;  // Each attempt must begin with these, or a later attempt's.
    std::map<LaunchId, Saves> saved_;                     // Each attempt has saved this.
    std::map<JobId, Saves> inherited_;
    std::set<LaunchId> unheard_of_;
    std::set<std::string> wiped_;
    int64_t last_save_ = 0;
};

// The attempt of a launch is named after its first.
inline LaunchId attempt_of(const api::Launch& launch) {
    return {launch.id.job, launch.id.number - (launch.gang ? launch.gang->rank : 0)};
}

}  // namespace berth::testing
