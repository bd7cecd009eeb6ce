#include "pool/site.h"

#include "base/json.h"
#include "os/files.h"
#include "os/spawn.h"

namespace berth::pool {
namespace {

constexpr const char* make_spool = R"sh(spool=$(mktemp -d "${TMPDIR:-/tmp}/berth.XXXXXX") || exit
trap 'rm -rf "$spool"' EXIT)sh";

// `module` is a function from the login profile, which a server under systemd has never read. The profile runs in a
// shell of its own, since it may exit or exec. Only its functions are taken, and the variables by which module systems
// find themselves. Any other variable could hide what `setup` changes, or pass for a part of the allocation.
constexpr const char* take_from_login = R"sh(bash -lc '{
    declare -f
    for name in ${!MODULE*} ${!LMOD_*} ${!CONDA_EXE*} ${!MAMBA_EXE*} ${!MAMBA_ROOT_PREFIX*} ${!SPACK_ROOT*}; do
        printf "[[ -n \${%s+set} ]] || export %s=%q\n" "$name" "$name" "${!name}"
    done
} >"$0"' "$spool/login" </dev/null >/dev/null 2>&1
shopt -s extglob
[[ -e $spool/login ]] && . "$spool/login")sh";

// `setup` runs in a function so that it cannot disturb the script's arguments. The environment before it is saved so
// that the worker can repeat its changes for each job.
std::string setup_lines(const PoolSettings& settings) {
    return fmt::format(R"sh({}
env -0 >"$spool/environment"
berth_setup() {{ eval {}; }}
berth_setup || {{ echo "the pool's setup failed with exit code $?" >&2; exit 1; }})sh",
                       settings.setup.empty() ? "" : take_from_login, shell_quote(settings.setup));
}

}  // namespace

std::string name_prefix(const PoolSettings& settings, const Site& site) {
    return fmt::format("berth-{}-{}-", site.server_id, settings.name);
}

std::string worker_script(const PoolSettings& settings, const Site& site, const std::string& preamble) {
    PoolSettings for_worker = settings;
    for_worker.setup.clear();  // it may hold what should not show in `ps`
    // The worker replaces the shell so that signals reach it.
    return fmt::format(
        R"sh(#!/bin/bash
{make_spool}
{preamble}
set -- {program} pool-worker {settings} "$number" "$join" "$spool" "$(date +%s)"
{setup}
exec "$@"
)sh",
        fmt::arg("make_spool", make_spool), fmt::arg("preamble", preamble),
        fmt::arg("program", shell_quote(settings.program.empty() ? site.program.string() : settings.program)),
        fmt::arg("settings", shell_quote(to_compact_json(for_worker))), fmt::arg("setup", setup_lines(settings)));
}

std::string script_with_secret(const PoolSettings& settings, const Site& site, int64_t number) {
    const std::string secret = shell_quote(trim(os::read_file(site.join_file()).value_or("")));
    return worker_script(settings, site,
                         fmt::format("number={}\njoin=$spool/join\necho {} >\"$join\"", number, secret));
}

bool mentions_any(const std::string& message, const Strings& phrases) {
    return std::ranges::any_of(phrases, [&](const auto& phrase) { return message.find(phrase) != std::string::npos; });
}

std::optional<Trouble> try_setup(const PoolSettings& settings, const Site& site) {
    // The caller's shell may have exported functions that the server's does not have.
    os::Environment environment = site.environment;
    os::remove_matching(environment, {"BASH_FUNC_*"});
    const auto result = os::run_command({"/bin/bash", "-c", fmt::format("{}\n{}", make_spool, setup_lines(settings))},
                                        environment, "", settings.command_timeout);
    return result.ok() ? std::nullopt : std::optional(Trouble{result.complaint()});
}

}  // namespace berth::pool
