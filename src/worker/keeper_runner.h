#pragma once

#include <map>
#include <memory>

#include "worker/gpu/survey.h"
#include "worker/job_environment.h"
#include "worker/job_scope.h"
#include "worker/keeper_link.h"
#include "worker/logins.h"
#include "worker/oom_steering.h"
#include "worker/runner.h"
#include "worker/service_probe.h"
#include "worker/spool.h"

namespace berth::worker {

// Runs launches under keeper processes, which outlive it.
class KeeperRunner : public Runner {
public:
    using LogPath = std::function<os::Path(LaunchId, api::Stream)>;

    KeeperRunner(net::Loop& loop, const Spool& spool, const Place& place, LogPath log_path, os::Path checkpoints,
                 std::shared_ptr<JobScope> scope);

    std::vector<api::HeldLaunch> recover(Listener listener) override;
    Disk find_disk(const RawText& servers_root) override;
    void launch(const api::Launch& launch) override;
    void start(LaunchId /*id*/) override {}
    void stop(const api::Stop& stop) override;
    void set_time_limit(const api::TimeLimit& limit) override;
    void feed(const api::InputPiece& piece) override;
    void forget(const api::Receipt& receipt) override;
    void note_read(const api::LogPosition& position) override;
    Bytes log_size(LaunchId id, api::Stream stream) const override;
    api::LogPart read_log(LaunchId id, api::Stream stream, Bytes offset, Bytes count) const override;

    // Holds the login that launch() would, for what has to be done before that. It does not call back after a stop().
    void log_in_for(const api::Launch& launch, net::Task then);

    // Passes the stream on to the launch's keeper.
    void visit(const api::Visit& visit, os::Fd stream);

    os::Path marker_of(LaunchId id) const { return launches_.at(id).marker; }
    std::vector<gpu::RunningJob> running_jobs() const;
    // It is empty if jobs get no cgroups.
    os::Path cgroup_named(const std::string& name) const { return scope_ ? scope_->directory() / name : ""; }
    os::Path log_of(LaunchId id) const { return log_path_(id, api::Stream::out); }
    const OomSteering& oom_steering() const { return oom_steering_; }

    std::function<void()> on_launch = [] {};

private:
    struct Running {
        os::Path marker;
        keeper::LaunchRecord record;
        std::unique_ptr<KeeperLink> keeper;
        std::unique_ptr<ServiceProbe> probe;
        std::optional<api::Stop> stop;
        std::optional<api::TimeLimit> time_limit;  // if it has changed since the launch
        std::string logged_in;                     // the user whose login it holds
        int pid = 0;
        bool ended = false;
    };

    void hold_login(Running& running, const std::string& user, net::Task then);
    void hand_to_keeper(const api::Launch& launch);
    std::optional<int> oom_adjustment_for(const Claim& claim) const;
    keeper::Assignment assign(const api::Launch& launch, Running& running);
    bool is_free(int port) const;
    int take_port(int first);
    int meeting_port_for(const api::Launch& launch);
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
    os::Path own_checkpoints_;         // serves where the server's directory for them cannot be written
    std::shared_ptr<JobScope> scope_;  // null if jobs get no cgroups
    std::optional<Logins> logins_;
    OomSteering oom_steering_;
    std::shared_ptr<const Inheritance> inheritance_;
    Listener listener_;
    std::map<LaunchId, Running> launches_;
    std::vector<std::unique_ptr<KeeperLink>> idle_;
    net::Timer retirement_;
    int last_port_;
    net::Lifetime lifetime_;
};

// What the markers in that directory say is running, for a look at the cards before there is a runner.
std::vector<gpu::RunningJob> jobs_running_in(const os::Path& spool);

}  // namespace berth::worker
