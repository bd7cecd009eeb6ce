// Puts the parts of a server together, and sees to its start and reload.
#include "server/daemon.h"

#include <unistd.h>

#include <csignal>
#include <random>

#include "base/log.h"
#include "net/allowance.h"
#include "os/files.h"
#include "os/limits.h"
#include "os/machine.h"
#include "os/processes.h"
#include "os/spawn.h"
#include "os/unix_socket.h"
#include "os/users.h"
#include "server/callbacks.h"
#include "server/core/jobs/table/restore.h"
#include "server/files/backup.h"
#include "server/files/disk_guard.h"
#include "server/files/file_removals.h"
#include "server/files/file_survey.h"
#include "server/files/job_files.h"
#include "server/forecaster.h"
#include "server/home_lock.h"
#include "server/hook.h"
#include "server/identity.h"
#include "server/links/access.h"
#include "server/links/attendance.h"
#include "server/links/gateway.h"
#include "server/links/tls_listener.h"
#include "server/links/unix_listener.h"
#include "server/links/visits.h"
#include "server/pool_runner.h"
#include "server/routes/router.h"
#include "server/shutdown.h"
#include "worker/worker.h"

namespace berth::server {
namespace {

Config read_config(const Home& home) {
    Config config = load_config(home.config);
    config.policy.shared = home.system;
    return config;
}

class Daemon : public core::Host, public Controls {
public:
    Daemon(Home home, const Config& config, const HomeLock& home_lock)
        : home_(std::move(home)),
          home_lock_(home_lock),
          store_(home_.database()),
          core_(config, establish_identity(home_, config, store_), store_, *this, std::random_device()()) {}

    void run(const std::function<void()>& on_ready) {
        if (store_.record("server", store::backup_mark)) {
            snapshots_.restore_from_backup(store_);
            core_.transact([&](core::State& state) { core::note_restore(state.jobs, logs_.last_possible_job()); });
        }
        gateway_.on_stream = std::bind_front(&JobFiles::serve, &job_files_);
        listener_.open(core_.config().server);
        listener_.announce();
        if (core_.config().server.local_worker)
            start_local_worker(worker::detect_equipment(core_.config().worker, local_spool()));
        socket_.open();
        loop_.on_signals({SIGTERM, SIGINT, SIGHUP}, [this](int signal) { on_signal(signal); });
        log::info("berth {} is serving {}{}", BERTH_VERSION, home_.socket().string(),
                  listener_.address() ? " and " + *listener_.address() : "");
        on_ready();
        loop_.run();
        socket_.close();
        log::info("stopped");
    }

    bool runs_nothing() {
        return std::ranges::all_of(core_.state().scheduler().fleet().nodes(),
                                   [](const auto& entry) { return entry.second.attempts.empty(); });
    }

    Time now() override { return wall_clock(); }
    void commit_soon() override {
        loop_.post_after_burst([this] { core_.commit(); });
    }
    void wake_after(Duration delay) override {
        ticker_.start(delay, [this] { core_.tick(); });
    }

    std::string describe_end(const core::State& state, JobId job) override { return Hook::input_for(state, job); }

    void deliver(core::Outbox outbox) override {
        gateway_.deliver(outbox);
        pools_.deliver(outbox);
        polls_.wake_for(outbox);
        disk_guard_.keep_watch();
        hook_.deliver(outbox);
        callbacks_.add(outbox.callbacks);
        removals_.deliver(outbox);
        if (outbox.has_holdings_to_measure) survey_.wake();
    }

    void start_over() override {
        gateway_.close_all();
        pools_.drop_calls_under_way();
        loop_.post([this] { polls_.wake_all(nullptr); });
    }

    api::ServerStatus status() override {
        return {.pid = getpid(),
                .version = BERTH_VERSION,
                .revision = own_revision,
                .abilities = abilities_of_release_1_1(),
                .host = core_.state().identity().machine.host,
                .started_at = started_at_,
                .shared = home_.system,
                .address = listener_.address(),
                .config = home_.config,
                .config_changed = os::read_file(home_.config) != config_text_,
                .state_directory = home_.state(),
                .storage_error = core_.storage_error() ? core_.storage_error() : store_.lack_of_room(),
                .snapshot_file_limit_bytes = core_.config().server.snapshot_file_limit,
                .slurm_ids = core_.state().identity().slurm_ids};
    }

    void cancel_unrecorded(const std::vector<LaunchId>& launches) override { gateway_.cancel_unrecorded(launches); }
    const LogFiles& logs() const override { return logs_; }
    Attendance& attendance() override { return attendance_; }
    Forecaster& forecaster() override { return forecaster_; }
    Snapshots& snapshots() override { return snapshots_; }
    JobFiles& job_files() override { return job_files_; }

    std::shared_ptr<void> take_transfer_turn(const std::string& user) override {
        if (auto turn = transfers_->take(user, 1)) return turn;
        fail(Fault::busy, "you are at your limit of {} transfers of files at once", transfers_->limit_for(user));
    }

    Visits& visits() override { return visits_; }

    os::Fd open_visit(const std::string& worker, const api::Visit& visit) override {
        const core::Session* session = core_.state().sessions().of(worker);
        os::Fd stream;
        if (session != nullptr && !core_.state().node(worker).spec.local) {
            stream = gateway_.open_stream(session->id, {.visit = visit});
        } else if (session != nullptr && local_worker_) {
            auto ends = os::socket_pair();
            local_worker_->take_stream({.visit = visit}, std::move(ends.second));
            stream = std::move(ends.first);
        }
        if (!stream) fail(Fault::unavailable, "job {} runs on {}, which is offline", visit.launch.job, worker);
        return stream;
    }

    void revoke_sessions(const std::string& token) override {
        gateway_.revoke(token);
        visits_.end_those_of(token);
    }

    net::Invitation invitation() const override { return listener_.invitation(); }
    void stop(const core::Caller& caller, bool kill) override { shutdown_.begin(caller, kill); }

    void reload(const core::Caller& caller, net::Respond respond) override {
        const auto text = os::read_file(home_.config);
        Config config;
        try {
            config = read_config(home_);
        } catch (const Error& error) {
            fail(Fault::refused, "{}; the server keeps its old config", error.what());
        }
        const Config old = core_.config();
        listener_.open(config.server);
        config_text_ = text;
        core_.set_config(std::move(config));
        listener_.announce();
        core_.transact([&](core::State& state) { state.record_event({caller.user, "config_reloaded"}); });
        const bool same_worker =
            old.worker == core_.config().worker && old.server.local_worker == core_.config().server.local_worker;
        if (!same_worker) return replace_local_worker(respond);
        if (local_worker_) local_worker_->sample_cards();
        respond(answer_to_reload());
    }

    void back_up(const os::Path& file, net::Respond respond) override {
        take_backup(loop_, store_, snapshots_.contents(), file, std::move(respond));
    }

private:
    net::HttpService service() {
        return {.screen = [this](const net::HttpRequest& request) { return screen(core_.state(), request); },
                .handle = std::bind_front(&Daemon::handle, this),
                .upgrade =
                    [this](const net::HttpRequest& request, const std::shared_ptr<net::Channel>& channel) {
                        try {
                            gateway_.accept(channel, admit_worker(core_.state(), request));
                        } catch (const Error&) {
                            channel->close();
                        }
                    }};
    }

    void handle(net::HttpRequest request, net::Respond respond) {
        auto caller = admit_client(core_.state(), request);
        if (caller && (caller->admin || caller->read_only))
            return router_.handle(std::move(*caller), std::move(request), std::move(respond));
        const Users::Key key = caller ? Users::Key(caller->user) : request.peer_uid.value();
        users_.find(key, [this, request = std::move(request), respond](const Users::User& user) mutable {
            try {
                core::Caller found = caller_named(core_.state(), user.name);
                found.groups = user.groups;
                router_.handle(std::move(found), std::move(request), respond);
            } catch (const Error& error) {
                respond(net::error_response(error));
            }
        });
    }

    os::Path local_spool() const { return home_.state() / "worker"; }

    os::Path own_workspaces() const {
        return home_.workspaces(core_.config().worker.workspace_dir, core_.state().identity().id);
    }

    void start_local_worker(worker::Equipment equipment) {
        equipment.place.spec.local = true;
        equipment.place.spec.workspaces = {own_workspaces()};
        equipment.snapshot_cache = 0;  // the server's copy is on the same disk
        local_worker_.emplace(loop_, std::move(equipment), local_spool(), home_.checkpoints(),
                              std::bind_front(&LogFiles::path, logs_));
        local_worker_->reach_server_by(std::bind_front(&Gateway::open_from_local_worker, &gateway_));
        local_worker_->agent().find_disk({core_.state().identity().checkpoint_root});
        gateway_.set_local_agent(&local_worker_->agent());
    }

    net::HttpResponse answer_to_reload() const {
        api::Reloaded reloaded;
        if (core_.config().server.checkpoint_dir != checkpoint_dir_at_start_)
            reloaded.warnings = {"checkpoint_dir changes only with `berth server restart`, which leaves jobs running"};
        return net::json_response(to_json(reloaded));
    }

    // The new worker adopts the old one's keepers, as after a restart.
    void replace_local_worker(const net::Respond& respond) {
        const auto equipment = std::make_shared<std::optional<worker::Equipment>>();
        const auto detect = [equipment, config = core_.config(), spool = local_spool()] {
            if (config.server.local_worker) *equipment = worker::detect_equipment(config.worker, spool);
        };
        loop_.offload(detect, [this, equipment, respond] {
            gateway_.set_local_agent(nullptr);
            local_worker_.reset();
            try {
                if (*equipment) start_local_worker(std::move(**equipment));
                respond(answer_to_reload());
            } catch (const Error& error) {
                respond(net::error_response(error));
            }
        });
    }

    // One that listens stays, to tell its remote clients what has happened.
    void on_home_lost() {
        log::warn("{} has been removed or moved", home_.per_host.string());
        if (!listener_.address()) on_signal(SIGTERM);
    }

    void on_signal(int signal) {
        const core::Caller owner{core_.state().identity().machine.account, true};
        if (signal == SIGTERM && gateway_.local_worker_runs_jobs() && os::is_shutting_down()) {
            local_worker_->agent().leave(StopCause::shutdown, "its machine is shutting down");
            return shutdown_.begin_after_local_jobs(owner);
        }
        if (signal != SIGHUP) return stop(owner, false);
        try {
            reload(owner, [](const net::HttpResponse&) {});
        } catch (const Error& error) {
            log::warn("{}", error.what());
        }
    }

    Home home_;
    const HomeLock& home_lock_;
    Time started_at_ = wall_clock();
    std::optional<std::string> config_text_ = os::read_file(home_.config);
    net::Loop loop_;
    net::Timer ticker_{loop_};
    store::Store store_;
    core::Core core_;
    std::string checkpoint_dir_at_start_ = core_.config().server.checkpoint_dir;
    LogFiles logs_{home_.logs()};
    DiskGuard disk_guard_{loop_, core_, logs_, home_.system ? home_.state() / "ballast" : "",
                          [this] { survey_.look_at_running_jobs(); }};
    Attendance attendance_{loop_, core_, logs_};
    Polls polls_{loop_};
    Forecaster forecaster_{loop_, core_, [this] { polls_.note_forecast(); }};
    Gateway gateway_{loop_, core_, logs_, std::bind_front(&Polls::note_output, &polls_)};
    Snapshots snapshots_{loop_, core_, home_.snapshots()};
    JobFiles job_files_{loop_, core_, gateway_, snapshots_, home_.handed_over()};
    FileSurvey survey_{loop_, core_, job_files_};
    FileRemovals removals_{loop_, core_, gateway_, snapshots_, home_};
    std::shared_ptr<net::Allowance> transfers_ =
        std::make_shared<net::Allowance>(net::Allowance::Limits{.total = 256, .each = 8, .assured = 2});
    Visits visits_;
    PoolRunner pools_{loop_, core_, home_};
    Hook hook_{loop_, core_};
    Callbacks callbacks_{loop_, core_, home_.callbacks()};
    Users users_{loop_};
    Router router_{loop_, core_, *this, polls_};
    net::HttpServer http_{loop_, service()};
    UnixListener socket_{loop_, home_, home_lock_, http_, [this] { on_home_lost(); }};
    TlsListener listener_{home_, home_lock_, core_, http_, pools_};
    Shutdown shutdown_{loop_, core_, gateway_, polls_};
    std::optional<worker::Worker> local_worker_;
};

}  // namespace

void run_server(const Home& home, bool take_over, const std::function<void()>& on_ready) {
    const Config config = read_config(home);
    const HomeLock home_lock(home, take_over);
    os::raise_file_limit();
    os::prefer_prompt_wake_ups();
    bool is_idle = false;
    {
        Daemon daemon(home, config, home_lock);
        daemon.run(on_ready);
        is_idle = daemon.runs_nothing();
    }
    if (is_idle && home_lock.is_in_place()) home_lock.release();
}

}  // namespace berth::server
