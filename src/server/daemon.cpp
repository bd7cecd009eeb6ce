// Puts the parts of a server together, and sees to its start, reload and stop.
#include "server/daemon.h"

#include <unistd.h>

#include <csignal>
#include <random>

#include "base/log.h"
#include "core/actions.h"
#include "core/pools.h"
#include "core/roster.h"
#include "core/tokens.h"
#include "os/files.h"
#include "os/machine.h"
#include "os/processes.h"
#include "os/spawn.h"
#include "os/unix_socket.h"
#include "os/users.h"
#include "server/access.h"
#include "server/backup.h"
#include "server/gateway.h"
#include "server/hook.h"
#include "server/pool_runner.h"
#include "server/router.h"
#include "server/tenure.h"
#include "worker/worker.h"

namespace berth::server {
namespace {

// `stop --kill` waits for as long as jobs take, and this much longer for the pools' backends.
constexpr Duration time_to_give_back = 60s;

Config read_config(const Home& home) {
    Config config = load_config(home.config);
    config.policy.shared = home.system;
    return config;
}

core::Identity establish_identity(const Home& home, const Config& config, store::Store& store) {
    auto id = store.record("server", "id");
    if (!id) {
        // A new database is a new server: nothing that an earlier one left may pass for its own.
        for (const char* leftover : {"tls.pem", "worker", "pools", "logs"}) {
            if (os::exists(home.state() / leftover)) {
                std::filesystem::rename(home.state() / leftover,
                                        home.state() / fmt::format("{}.{}.old", leftover, os::random_hex(2)));
            }
        }
        store.put_record("server", "id", *(id = os::random_hex(4)));
        store.commit();
    }
    const os::Path checkpoints =
        config.server.checkpoint_dir.empty() ? home.checkpoints() : os::Path(config.server.checkpoint_dir);
    os::make_directory(checkpoints / *id, home.system ? 0711 : 0700);
    return {*id,
            {.tags = {os::architecture()}, .host = os::host_name(), .account = os::user_name(geteuid())},
            checkpoints / *id};
}

class Daemon : public core::Host, public Controls {
public:
    Daemon(Home home, const Config& config, const Tenure& tenure)
        : home_(std::move(home)),
          tenure_(tenure),
          store_(home_.database()),
          core_(config, establish_identity(home_, config, store_), store_, *this, std::random_device()()) {}

    void run(const std::function<void()>& on_ready) {
        listen();
        if (core_.config().server.local_worker) start_local_worker(worker::detect_equipment(core_.config().worker));
        http_.serve_unix(os::listen_at(home_.socket(), home_.system ? 0666 : 0600));
        loop_.on_signals({SIGTERM, SIGINT, SIGHUP}, [this](int signal) { on_signal(signal); });
        log::info("berth {} is serving {}{}", BERTH_VERSION, home_.socket().string(),
                  door_ ? " and " + door_->address.text() : "");
        on_ready();
        loop_.run();
        unlink(home_.socket().c_str());
        log::info("stopped");
    }

    bool runs_nothing(bool counting_offline_workers) {
        return std::ranges::all_of(core_.state().scheduler.fleet().nodes(), [&](const auto& entry) {
            return entry.second.tenants.empty() ||
                   (!counting_offline_workers && entry.second.state == WorkerState::offline);
        });
    }

    Time now() override { return wall_clock(); }
    void settle_soon() override {
        loop_.post_after_burst([this] { core_.settle(); });
    }
    void wake_after(Duration delay) override {
        ticker_.start(delay, [this] { core_.tick(); });
    }

    void await_commit(const std::function<void()>& commit, const core::Outbox& outbox) override {
        gateway_.prepare_launches(outbox, commit);
    }

    void deliver(core::Outbox outbox) override {
        gateway_.deliver(outbox);
        pools_.deliver(outbox);
        router_.wake_polls(&outbox);
        hook_.add(outbox.ended_jobs);
        if (outbox.pruned_launches.empty()) return;
        const auto remove_files = [logs = logs_, launches = std::move(outbox.pruned_launches),
                                   checkpoints = os::Path(core_.state().identity.checkpoint_root)] {
            for (const LaunchId launch : launches) {
                logs.remove(launch);
                os::remove_quietly(checkpoints / std::to_string(launch.job));
            }
        };
        loop_.offload(remove_files, [] {});
    }

    void start_over() override {
        gateway_.close_all();
        pools_.drop_calls_under_way();
    }

    api::ServerStatus status() override {
        return {.pid = getpid(),
                .version = BERTH_VERSION,
                .host = core_.state().identity.machine.host,
                .started_at = started_at_,
                .shared = home_.system,
                .address = door_ ? std::optional(door_->address.text()) : std::nullopt,
                .config = home_.config,
                .config_changed = os::read_file(home_.config) != config_text_,
                .state_directory = home_.state(),
                .storage_error = core_.storage_error()};
    }

    const LogFiles& logs() const override { return logs_; }
    void revoke_sessions(const std::string& token) override { gateway_.revoke(token); }

    net::Invitation door() const override {
        if (door_) return *door_;
        fail(Fault::refused,
             "the server does not listen for other machines; add listen = \"0.0.0.0:7420\" under [server] "
             "in {}, then run `berth server reload`",
             home_.config.string());
    }

    void stop(const core::Caller& caller, bool kill) override {
        core_.transact([&](core::State& state) {
            state.stopping = true;
            core::record_event(state, {caller.user, "server_stopped", kill ? "with its jobs" : ""});
            if (kill) core::cancel_running_jobs(state, caller);
        });
        if (kill) return wind_down(time_to_give_back);
        exit_soon({Fault::unavailable, "the server is stopping"});
    }

    void reload(const core::Caller& caller, net::Respond respond) override {
        const auto text = os::read_file(home_.config);
        Config config;
        try {
            config = read_config(home_);
        } catch (const Error& error) {
            fail(Fault::refused, "{}; the server keeps its old config", error.what());
        }
        const Config old = core_.config();
        if (door_ && std::tie(config.server.listen, config.server.advertise) !=
                         std::tie(old.server.listen, old.server.advertise)) {
            fail(Fault::refused,
                 "listen and advertise change only at a restart: run `berth server stop`, which leaves jobs "
                 "running; the server keeps its old config");
        }
        if (!door_) open_door(config.server);
        config_text_ = text;
        core_.set_config(std::move(config));
        listen();
        core_.transact([&](core::State& state) { core::record_event(state, {caller.user, "config_reloaded"}); });
        const bool same_worker =
            old.worker == core_.config().worker && old.server.local_worker == core_.config().server.local_worker;
        if (same_worker) return respond(net::json_response("{}"));
        replace_local_worker(respond);
    }

    void back_up(const os::Path& file, net::Respond respond) override {
        take_backup(loop_, store_, file, std::move(respond));
    }

private:
    net::HttpService service() {
        const auto is_for_worker = [](const net::HttpRequest& request) {
            return request.path == api::worker_path && !request.peer_uid;
        };
        return {.screen =
                    [this, is_for_worker](const net::HttpRequest& request) {
                        if (is_for_worker(request)) {
                            identify_worker(core_.state(), request);
                        } else {
                            identify_client(core_.state(), request);
                        }
                    },
                .handle =
                    [this](net::HttpRequest request, net::Respond respond) {
                        core::Caller caller = identify_client(core_.state(), request);
                        router_.handle(std::move(caller), std::move(request), std::move(respond));
                    },
                .upgrade =
                    [this](const net::HttpRequest& request, const std::shared_ptr<net::Channel>& channel) {
                        try {
                            gateway_.accept(channel, identify_worker(core_.state(), request));
                        } catch (const Error&) {
                            channel->close();
                        }
                    }};
    }

    // Port 0 picks a port once, and keeps it, since every join string holds it.
    void open_door(const ServerSettings& settings) {
        if (settings.listen.empty()) return;
        Address address = parse_address(settings.listen);
        const bool picks_port = address.port == 0;
        if (picks_port)
            address.port = static_cast<int>(to_integer(store_.record("server", "port").value_or("")).value_or(0));
        const os::Path certificate = home_.state() / "tls.pem";
        const std::string fingerprint = net::ensure_certificate(certificate);
        address.port = http_.serve_tls(address, certificate);
        if (picks_port) {
            core_.transact(
                [&](core::State& state) { state.store.put_record("server", "port", std::to_string(address.port)); });
        }
        Address advertised = settings.advertise.empty() ? address : parse_address(settings.advertise);
        if (advertised.is_wildcard()) advertised.host = os::host_name();
        if (advertised.port == 0) advertised.port = address.port;
        door_ = {advertised, fingerprint};
    }

    void listen() {
        if (!door_) open_door(core_.config().server);
        if (!door_ || home_.system) tenure_.announce("");
        if (!door_) return;
        pools_.issue_secrets(*door_);
        if (home_.system) return;
        net::Invitation for_other_hosts = *door_;
        core_.transact([&](core::State& state) {
            const api::TokenView token{core::home_token_name, api::Role::client, state.identity.machine.account,
                                       state.now};
            for_other_hosts.secret = keep_own_secret(state, tenure_.known_invitation(), token);
        });
        tenure_.announce(for_other_hosts.text());
    }

    void start_local_worker(worker::Equipment equipment) {
        equipment.place.spec.local = true;
        local_worker_.emplace(loop_, std::move(equipment), home_.state() / "worker", home_.checkpoints(),
                              std::bind_front(&LogFiles::path, logs_));
        gateway_.set_local_agent(&local_worker_->agent());
    }

    // The new worker adopts the old one's keepers, as after a restart.
    void replace_local_worker(const net::Respond& respond) {
        const auto equipment = std::make_shared<std::optional<worker::Equipment>>();
        const auto detect = [equipment, config = core_.config()] {
            if (config.server.local_worker) *equipment = worker::detect_equipment(config.worker);
        };
        loop_.offload(detect, [this, equipment, respond] {
            gateway_.set_local_agent(nullptr);
            local_worker_.reset();
            try {
                if (*equipment) start_local_worker(std::move(**equipment));
                respond(net::json_response("{}"));
            } catch (const Error& error) {
                respond(net::error_response(error));
            }
        });
    }

    void on_signal(int signal) {
        const core::Caller owner{core_.state().identity.machine.account, true};
        if (signal != SIGHUP) return stop(owner, false);
        try {
            reload(owner, [](const net::HttpResponse&) {});
        } catch (const Error& error) {
            log::warn("{}", error.what());
        }
    }

    // Jobs end first, so that their workers can still report them; then the allocations go back.
    void wind_down(Duration patience) {
        constexpr Duration step = 100ms;
        if (runs_nothing(false)) {
            const auto& pools = core_.state().pools;
            const bool rents_nothing =
                std::ranges::all_of(pools, [](const auto& entry) { return entry.second.books.allocations.empty(); });
            if (rents_nothing || patience <= 0s) return exit_soon({Fault::refused, "the server was stopped"});
            if (patience % 500ms == 0s) core_.transact(core::give_back_allocations);
            patience -= step;
        }
        stopper_.start(step, [this, patience] { wind_down(patience); });
    }

    // The pause lets the last answers out.
    void exit_soon(const Error& for_waiting_clients) {
        stopper_.start(20ms, [this, for_waiting_clients] {
            router_.end_polls(for_waiting_clients);
            stopper_.start(20ms, [this] { loop_.stop(); });
        });
    }

    Home home_;
    const Tenure& tenure_;
    Time started_at_ = wall_clock();
    std::optional<std::string> config_text_ = os::read_file(home_.config);
    net::Loop loop_;
    net::Timer ticker_{loop_};
    net::Timer stopper_{loop_};
    store::Store store_;
    core::Core core_;
    LogFiles logs_{home_.logs()};
    Gateway gateway_{loop_, core_, logs_};
    PoolRunner pools_{loop_, core_, home_};
    Hook hook_{loop_, core_};
    Router router_{loop_, core_, *this};
    net::HttpServer http_{loop_, service()};
    std::optional<net::Invitation> door_;
    std::optional<worker::Worker> local_worker_;
};

}  // namespace

void run_server(const Home& home, bool take_over, const std::function<void()>& on_ready) {
    const Config config = read_config(home);
    const Tenure tenure(home, take_over);
    os::raise_file_limit();
    os::prefer_prompt_wake_ups();
    bool is_idle = false;
    {
        Daemon daemon(home, config, tenure);
        daemon.run(on_ready);
        is_idle = daemon.runs_nothing(true);
    }
    if (is_idle) tenure.release();
}

}  // namespace berth::server
