#include "cli/doctor.h"

#include "base/json_mapping.h"
#include "cli/autostart.h"
#include "cli/client.h"
#include "cli/terminal.h"
#include "os/files.h"
#include "os/spawn.h"
#include "pool/slurm.h"
#include "worker/worker.h"

namespace berth::cli {

BOOST_DEFINE_ENUM_CLASS(Health, ok, warning, problem)

struct Finding {
    std::string check;
    Health status = Health::ok;
    std::string detail;
};
BOOST_DESCRIBE_STRUCT(Finding, (), (check, status, detail))

namespace {

using Findings = std::vector<Finding>;

void check_cards(const WorkerSettings& settings, Findings& findings) {
    const WorkerSpec spec = worker::detect_equipment(settings).place.spec;
    findings.push_back({"machine", Health::ok,
                        fmt::format("{} CPUs and {} of memory", format_cpus(spec.millicpus), format_size(spec.mem))});
    for (const Card& card : spec.cards) {
        findings.push_back({fmt::format("card {}", card.index), card.usable() ? Health::ok : Health::warning,
                            fmt::format("{}, {}, {}", card.model, format_size(card.vram), code_of(card.mode))});
    }
    if (spec.cards.empty()) {
        findings.push_back(
            {"cards", Health::warning,
             fmt::format("none ({}); CPU jobs still run, and [[worker.card]] in the config declares cards",
                         spec.notes.empty() ? "the driver lists none" : join(spec.notes, "; "))});
    } else if (!spec.notes.empty()) {
        findings.push_back({"cards", Health::ok, join(spec.notes, "; ")});
    }
    if (!spec.gpu) findings.push_back({"cards", Health::warning, "switched off (gpu = false)"});
}

void check_disk(const Home& home, Findings& findings) {
    os::Path existing = home.per_host;
    while (!os::exists(existing) && existing.has_relative_path()) existing = existing.parent_path();
    const auto free = static_cast<Bytes>(std::filesystem::space(existing).available);
    const bool is_writable = home.system || access(existing.c_str(), W_OK) == 0;
    const Health room = free < gibibyte ? Health::warning : Health::ok;
    findings.push_back(
        {"state", is_writable ? room : Health::problem,
         fmt::format("{}, {}", home.per_host.string(),
                     is_writable ? format_size(free) + " free" : "which you cannot write to; set BERTH_HOME")});
}

void check_server(Findings& findings) {
    Client client;
    if (const auto problem = client.try_connect()) {
        const bool starts_itself = client.may_start_server();
        findings.push_back({"server", starts_itself ? Health::ok : Health::problem,
                            starts_itself ? "not running; the next command starts it" : *problem});
        if (const auto risk = starts_itself ? logout_risk() : std::nullopt)
            findings.push_back({"server", Health::warning, "started from here, " + *risk});
        return;
    }
    const auto status = client.get<api::ServerStatus>("/v1/server");
    findings.push_back(
        {"server", Health::ok, fmt::format("berth {} on {}, pid {}", status.version, status.host, status.pid)});
    if (status.version != BERTH_VERSION)
        findings.push_back(
            {"server", Health::warning, "this is berth " BERTH_VERSION "; `berth server stop` lets it take over"});
    if (status.config_changed)
        findings.push_back({"server", Health::warning, "the config has changed; run `berth server reload`"});
    if (status.storage_error) findings.push_back({"server", Health::problem, *status.storage_error});
    for (const auto& worker : client.get<std::vector<api::WorkerView>>("/v1/workers")) {
        if (worker.state == WorkerState::offline)
            findings.push_back({"worker " + worker.name, Health::warning, "offline"});
    }
    for (const auto& pool : client.get<std::vector<api::PoolView>>("/v1/pools")) {
        if (pool.error)
            findings.push_back({"pool " + pool.name, Health::problem, code_of(pool.state) + ": " + *pool.error});
    }
}

void check_pool(const PoolSettings& pool, const Home& home, Findings& findings) {
    const pool::Site site{"doctor", os::own_executable(), home.state(), os::own_environment()};
    const bool is_slurm = pool.backend == BackendKind::slurm;
    const auto trouble =
        is_slurm ? pool::try_submit(pool, site) : pool::make_command_backend(pool, site)->list().trouble;
    const char* fine = is_slurm ? "sbatch --test-only accepts its request" : "its list_command works";
    findings.push_back(
        {"pool " + pool.name, trouble ? Health::problem : Health::ok, trouble ? trouble->message : fine});
    if (pool.gpus > 0 && pool.vram == 0)
        findings.push_back(
            {"pool " + pool.name, Health::warning, "it has no vram, so it rents nothing for --vram jobs"});
}

}  // namespace

int doctor(const Arguments& arguments) {
    const Home home = Home::for_client();
    Findings findings;
    const auto attempt = [&](const char* check, const std::function<void()>& examine) {
        try {
            examine();
        } catch (const std::exception& error) {
            findings.push_back({check, Health::problem, error.what()});
        }
    };
    attempt("config", [&] {
        const Config config = load_config(home.config);
        findings.push_back(
            {"config", Health::ok,
             home.config.string() + (os::exists(home.config) ? "" : " does not exist, so the defaults apply")});
        check_cards(config.worker, findings);
        for (const PoolSettings& pool : config.pools) check_pool(pool, home, findings);
    });
    attempt("state", [&] { check_disk(home, findings); });
    attempt("server", [&] { check_server(findings); });

    if (arguments.has("json")) print(to_json(findings) + "\n");
    for (const Finding& finding : arguments.has("json") ? Findings() : findings) {
        constexpr std::array colours{Colour::green, Colour::yellow, Colour::red};
        print(fmt::format(
            "{}  {}\n",
            painted(fmt::format("{:7}", code_of(finding.status)), colours[static_cast<size_t>(finding.status)]),
            printable(finding.check + ": " + finding.detail)));
    }
    return std::ranges::count(findings, Health::problem, &Finding::status) > 0 ? 1 : 0;
}

}  // namespace berth::cli
