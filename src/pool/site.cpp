#include "pool/site.h"

#include "base/json.h"

namespace berth::pool {

std::string name_prefix(const PoolSettings& settings, const Site& site) {
    return fmt::format("berth-{}-{}-", site.server_id, settings.name);
}

std::string worker_script(const PoolSettings& settings, const Site& site, const std::string& preamble) {
    PoolSettings for_worker = settings;
    for_worker.setup.clear();  // it may hold what should not show in `ps`
    // `setup` runs in a function so that it cannot disturb the arguments, and the worker replaces the shell so
    // that signals reach it.
    return fmt::format(
        R"sh(#!/bin/bash
spool=$(mktemp -d "${{TMPDIR:-/tmp}}/berth.XXXXXX") || exit
trap 'rm -rf "$spool"' EXIT
{preamble}
set -- {program} pool-worker {settings} "$number" "$join" "$spool" "$(date +%s)"
env -0 >"$spool/environment"
berth_setup() {{ eval {setup}; }}
berth_setup || {{ echo "the pool's setup failed with exit code $?" >&2; exit 1; }}
exec "$@"
)sh",
        fmt::arg("preamble", preamble),
        fmt::arg("program", shell_quote(settings.program.empty() ? site.program.string() : settings.program)),
        fmt::arg("settings", shell_quote(to_compact_json(for_worker))), fmt::arg("setup", shell_quote(settings.setup)));
}

}  // namespace berth::pool
