#pragma once

#include <deque>

#include "worker/files/handovers.h"
#include "worker/files/preparations.h"
#include "worker/keeper_runner.h"

namespace berth::worker {

// Stages files in before a keeper gets a launch, and on a rented worker stages them out after it. It keeps nothing on
// disk: a launch that has not reached a keeper has no marker, so the server sends it again to a restarted worker.
class StagingRunner : public Runner {
public:
    StagingRunner(net::Loop& loop, KeeperRunner& keepers, const Place& place, Bytes cache_size);

    std::vector<api::HeldLaunch> recover(Listener listener) override;
    Disk find_disk(const RawText& servers_root) override { return keepers_.find_disk(servers_root); }
    void launch(const api::Launch& launch) override;
    void start(LaunchId id) override;
    void stop(const api::Stop& stop) override;
    void set_time_limit(const api::TimeLimit& limit) override;
    void feed(const api::InputPiece& piece) override { keepers_.feed(piece); }
    void forget(const api::Receipt& receipt) override;
    void note_read(const api::LogPosition& position) override { keepers_.note_read(position); }
    Bytes log_size(LaunchId id, api::Stream stream) const override { return keepers_.log_size(id, stream); }
    api::LogPart read_log(LaunchId id, api::Stream stream, Bytes offset, Bytes count) const override {
        return keepers_.read_log(id, stream, offset, count);
    }

    OpenStream open_stream;

private:
    struct Staged {
        JobId batch = 0;
        std::string user;
        std::optional<Workspace> workspace;
        api::CheckpointPlan checkpoints;
        // These have yet to begin. Each is worked out when its turn comes, from what the earlier ones have found. One
        // that gives nothing stands for a wait for the server's word.
        std::deque<std::function<std::optional<Preparations::Step>(const api::Launch&)>> steps;
        std::optional<api::Launch> ready;  // It is here during such a wait.
        std::string awaited;               // The server has last been told this.
        bool has_pulled_image = false;
        std::optional<Duration> time_limit;
        std::vector<JobNote> notes;
    };

    void plan_steps(api::Launch& launch, Staged& staged);
    void plan_environment(api::Launch& launch, Staged& staged);
    os::Path lend_directory(const api::Launch& launch, std::string_view kind);
    void tell_what_is_awaited(LaunchId id, const std::string& awaited);
    void plan_parent_dirs(api::Launch& launch, api::FileTask& task);
    void take_next_step(api::Launch launch, const TaskResult& last = {});
    std::optional<api::Launch> take_ready(LaunchId id);
    void on_ended(api::Ended ended);
    void remove_lent_directories(LaunchId id);

    net::Loop& loop_;
    KeeperRunner& keepers_;
    const Place& place_;
    const WorkerSpec& spec_ = place_.spec;
    Bytes cache_size_;
    Listener listener_;
    std::map<LaunchId, Staged> staged_;
    std::multimap<LaunchId, api::FileTask> removals_;  // Each removes a directory that was for that launch alone.
    Preparations preparations_;
    Handovers handovers_;
    net::Lifetime lifetime_;
};

}  // namespace berth::worker
