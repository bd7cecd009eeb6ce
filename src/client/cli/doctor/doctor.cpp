#include "client/cli/doctor/doctor.h"

#include "client/autostart.h"
#include "client/cli/doctor/findings.h"
#include "client/cli/doctor/gpu_self_test.h"
#include "client/client.h"
#include "os/files.h"
#include "os/machine.h"
#include "os/spawn.h"
#include "pool/backends.h"
#include "worker/job_scope.h"
#include "worker/keeper/container/runtimes.h"
#include "worker/worker.h"

namespace berth::cli {

namespace {

void check_cards(const WorkerSettings& settings, Findings& findings) {
    const WorkerSpec spec = worker::detect_equipment(settings).place.spec;
    findings.add({"machine", Health::ok,
                  fmt::format("{} CPUs and {} of memory", format_cpus(spec.millicpus), format_size(spec.mem))});
    for (const Card& card : spec.cards) {
        findings.add({fmt::format("card {}", card.index), card.usable() ? Health::ok : Health::warning,
                      fmt::format("{}, {}, {}", card.model, format_size(card.vram), code_of(card.mode))});
    }
    if (!spec.driver_trouble.empty()) {
        findings.add({"cards", Health::problem, spec.driver_trouble + "; CPU jobs still run"});
    } else if (spec.cards.empty()) {
        findings.add({"cards", Health::warning,
                      fmt::format("none ({}); CPU jobs still run, and [[worker.card]] in the config declares cards",
                                  spec.notes.empty() ? "the driver lists none" : join(spec.notes, "; "))});
    } else if (!spec.notes.empty()) {
        findings.add({"cards", Health::ok, join(spec.notes, "; ")});
    }
    if (!spec.gpu) findings.add({"cards", Health::warning, "switched off (gpu = false)"});
}

void check_containers(const WorkerSettings& settings, Findings& findings) {
    bool has_any = false;
    for (const ContainerRuntime kind : keeper::container_runtimes) {
        const auto runtime = keeper::find_runtime(kind, os::own_environment());
        const bool is_chosen = settings.container_runtime == kind;
        if (!runtime && !is_chosen) continue;
        has_any = true;
        if (const auto trouble = runtime ? runtime->why_it_does_not_work() : "it is not on the PATH") {
            findings.add({code_of(kind), is_chosen ? Health::problem : Health::warning,
                          "it does not work for you: " + *trouble});
        } else {
            const auto obstacle = runtime.value().why_it_cannot_pass_cards();
            findings.add(
                {code_of(kind), Health::ok,
                 "it works for you, " + (obstacle ? "but cannot pass a card: " + *obstacle : "and can pass a card")});
        }
    }
    if (!has_any)
        findings.add({"containers", Health::ok, "no podman, Docker or Apptainer is here; only --image needs one"});
}

void check_disk(const Home& home, Findings& findings) {
    os::Path existing = home.per_host;
    while (!os::exists(existing) && existing.has_relative_path()) existing = existing.parent_path();
    const auto free = static_cast<Bytes>(std::filesystem::space(existing).available);
    const bool is_writable = home.system || access(existing.c_str(), W_OK) == 0;
    const Health room = free < gibibyte ? Health::warning : Health::ok;
    findings.add(
        {"state", is_writable ? room : Health::problem,
         fmt::format("{}, {}", home.per_host.string(),
                     is_writable ? format_size(free) + " free" : "which you cannot write to; set BERTH_HOME")});
}

void check_tokens(Client& client, const api::ServerStatus& status, Findings& findings) {
    if (status.read_only) return findings.add({"token", Health::ok, "this one is read-only"});
    for (const auto& token : client.get<std::vector<api::TokenView>>("/v1/tokens")) {
        const bool takes_everyones = status.shared && token.role == api::Role::worker && !token.takes_jobs_of;
        findings.add({"token " + token.name, takes_everyones ? Health::warning : Health::ok,
                      "allows " + token.allows +
                          (takes_everyones ? "; for one person's machine, use `berth join-token --user`" : "")});
    }
}

void check_files(Client& client, Findings& findings) {
    for (const auto& row : client.get<std::vector<api::FilesRow>>("/v1/files")) {
        findings.add({"files of " + row.user, Health::ok,
                      fmt::format("their checkpoints and workspaces take {}{}, of which job {} has {}",
                                  row.unmeasured > 0 ? "at least " : "", format_size(row.bytes), row.largest_job,
                                  format_size(row.largest_bytes))});
    }
    if (const auto error = client.get<api::SnapshotsCheck>("/v1/snapshots").error)
        findings.add({"snapshots", Health::problem, *error});
}

Finding finding_on_cgroups(const std::optional<std::string>& why_none) {
    if (!why_none) return {"cgroups", Health::ok, "each job gets one, which protects its --mem and weighs its --cpus"};
    return {"cgroups", Health::ok,
            fmt::format("none, since {}; jobs are measured through /proc, and --cpus sets no weight", *why_none)};
}

void check_worker(const api::WorkerView& worker, Findings& findings) {
    const std::string name = "worker " + worker.name;
    if (worker.state == WorkerState::offline) return findings.add({name, Health::warning, "offline"});
    if (worker.host == os::host_name() && (worker.cgroups || worker.why_no_cgroups))
        findings.add(finding_on_cgroups(worker.why_no_cgroups));
    for (const std::string& shortcoming : worker.shortcomings) findings.add({name, Health::warning, shortcoming});
    for (const api::CardView& card : worker.cards) {
        if (card.health == CardHealth::unhealthy)
            findings.add(
                {name, Health::problem, fmt::format("card {}: {}", card.index, card.health_detail.value_or(""))});
    }
}

void check_server(bool wants_cgroups, Findings& findings) {
    Client client;
    if (const auto problem = client.try_connect()) {
        const bool starts_itself = client.may_start_server();
        findings.add({"server", starts_itself ? Health::ok : Health::problem,
                      starts_itself ? "not running; the next command starts it" : *problem});
        if (const auto risk = starts_itself ? logout_risk() : std::nullopt)
            findings.add({"server", Health::warning, "started from here, " + *risk});
        if (starts_itself)
            findings.add(
                finding_on_cgroups(wants_cgroups ? worker::JobScope::obstacle() : "the config has cgroups = false"));
        return;
    }
    const auto status = client.get<api::ServerStatus>("/v1/server");
    findings.add(
        {"server", Health::ok, fmt::format("berth {} on {}, pid {}", status.version, status.host, status.pid)});
    if (status.version != BERTH_VERSION)
        findings.add(
            {"server", Health::warning, "this is berth " BERTH_VERSION "; `berth server stop` lets it take over"});
    if (status.config_changed)
        findings.add({"server", Health::warning, "the config has changed; run `berth server reload`"});
    if (status.storage_error) findings.add({"server", Health::problem, *status.storage_error});
    check_tokens(client, status, findings);
    if (status.revision >= own_revision) check_files(client, findings);
    for (const auto& worker : client.get<std::vector<api::WorkerView>>("/v1/workers")) check_worker(worker, findings);
    for (const auto& pool : client.get<std::vector<api::PoolView>>("/v1/pools")) {
        if (pool.error) findings.add({"pool " + pool.name, Health::problem, code_of(pool.state) + ": " + *pool.error});
    }
}

void check_pool(const PoolSettings& pool, const Home& home, Findings& findings) {
    const pool::Site site{"doctor", os::own_executable(), home.pool(pool.name), os::own_environment()};
    const pool::BackendType backend = pool::backend_type(pool.backend);
    const auto trouble = backend.check(pool, site);
    findings.add({"pool " + pool.name, trouble ? Health::problem : Health::ok,
                  trouble ? trouble->message : backend.check_passed});
    if (backend.has_machines_like_this_one && !pool.setup.empty()) {
        const auto failure = pool::try_setup(pool, site);
        findings.add({"pool " + pool.name, failure ? Health::problem : Health::ok,
                      failure ? "on this machine, " + failure->message : "its setup works on this machine"});
    }
    if (pool.gpus > 0 && pool.vram == 0)
        findings.add({"pool " + pool.name, Health::warning, "it has no vram, so it rents nothing for --vram jobs"});
}

}  // namespace

int doctor(const Arguments& arguments) {
    const Home home = Home::for_client();
    Findings findings(arguments.has("json"));
    const auto attempt = [&](const char* check, const std::function<void()>& examine) {
        try {
            examine();
        } catch (const std::exception& error) {
            findings.add({check, Health::problem, error.what()});
        }
    };
    if (arguments.has("gpu")) {
        attempt("self-test", [&] { run_gpu_self_test(load_config(home.config).worker, findings); });
        return findings.finish();
    }
    Config config;
    attempt("config", [&] {
        config = load_config(home.config);
        findings.add(
            {"config", Health::ok,
             home.config.string() + (os::exists(home.config) ? "" : " does not exist, so the defaults apply")});
        check_cards(config.worker, findings);
        check_containers(config.worker, findings);
        for (const PoolSettings& pool : config.pools) check_pool(pool, home, findings);
    });
    attempt("state", [&] { check_disk(home, findings); });
    attempt("server", [&] { check_server(config.worker.wants_cgroups, findings); });
    return findings.finish();
}

}  // namespace berth::cli
