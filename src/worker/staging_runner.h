#pragma once

#include "worker/handovers.h"
#include "worker/keeper_runner.h"
#include "worker/preparations.h"

namespace berth::worker {

// Stages files in before a keeper gets a launch, and on a rented worker stages them out after it. It keeps nothing on
// disk: a launch that has not reached a keeper has no marker, so the server sends it again to a restarted worker.
class StagingRunner : public Runner {
public:
    StagingRunner(net::Loop& loop, KeeperRunner& keepers, bool is_rented, Bytes cache_size);

    std::vector<api::HeldLaunch> recover(Listener listener) override;
    void launch(const api::Launch& launch) override;
    void stop(const api::Stop& stop) override;
    void feed(const api::InputPiece& piece) override { keepers_.feed(piece); }
    void forget(const api::Receipt& receipt) override { keepers_.forget(receipt); }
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
    };

    void hand_to_keeper(const api::Launch& launch);
    void on_ended(api::Ended ended);

    net::Loop& loop_;
    KeeperRunner& keepers_;
    bool is_rented_;
    Listener listener_;
    std::map<LaunchId, Staged> staged_;
    Preparations preparations_;
    Handovers handovers_;
    net::Lifetime lifetime_;
};

}  // namespace berth::worker
