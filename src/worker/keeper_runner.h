#pragma once

#include <map>
#include <memory>

#include "gpu/survey.h"
#include "worker/checkpoints.h"
#include "worker/job_environment.h"
#include "worker/keeper_link.h"
#include "worker/runner.h"
#include "worker/spool.h"

namespace berth::worker {

// Runs launches under keeper processes, which outlive it.
class KeeperRunner : public Runner {
public:
    using LogPath = std::function<os::Path(LaunchId, api::Stream)>;

    KeeperRunner(net::Loop& loop, const Spool& spool, const Place& place, LogPath log_path, os::Path checkpoints);

    std::vector<api::HeldLaunch> recover(Listener listener) override;
    void prepare(const api::Launch& launch) override;
    void drop_prepared() override;
    void launch(const api::Launch& launch) override;
    void stop(const api::Stop& stop) override;
    void feed(const api::InputPiece& piece) override;
    void forget(const api::Receipt& receipt) override;
    Bytes log_size(LaunchId id, api::Stream stream) const override;
    std::string read_log(LaunchId id, api::Stream stream, Bytes offset, Bytes count) const override;

    std::vector<gpu::RunningJob> running_jobs() const;

private:
    struct Running {
        os::Path marker;
        keeper::Custody custody;
        std::unique_ptr<KeeperLink> keeper;
        std::optional<api::Stop> stop;
        bool only_prepared = false;
        bool ended = false;
    };

    keeper::Assignment assign(const api::Launch& launch, Running& running);
    int free_port();
    std::unique_ptr<KeeperLink> take_keeper();
    void rest(std::unique_ptr<KeeperLink> keeper);
    void watch(LaunchId id);
    void on_report(LaunchId id, const keeper::Report& report);
    void follow_marker(LaunchId id);
    void end_soon(api::Ended ended);

    net::Loop& loop_;
    const Spool& spool_;
    const Place& place_;
    LogPath log_path_;
    Checkpoints checkpoints_;
    std::shared_ptr<const Inheritance> inheritance_;
    Listener listener_;
    std::map<LaunchId, Running> launches_;
    std::vector<std::unique_ptr<KeeperLink>> idle_;
    net::Timer retirement_;
    int last_port_;
    net::Lifetime lifetime_;
};

}  // namespace berth::worker
