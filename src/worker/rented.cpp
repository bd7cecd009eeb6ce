#include "worker/rented.h"

#include <unistd.h>

#include "api/variables.h"
#include "model/card_mask.h"
#include "os/files.h"
#include "os/limits.h"
#include "pool/backends.h"
#include "worker/remote.h"

namespace berth::worker {
namespace {

Equipment rented_equipment(const PoolSettings& pool, const pool::Grant& grant, const std::string& name) {
    const WorkerSettings settings{.spec = {.name = name, .tags = pool.tags, .pool = pool.name},
                                  .millicpus = grant.millicpus.value_or(pool.millicpus),
                                  .mem = pool.mem > 0 ? grant.mem.value_or(pool.mem) : grant.mem,
                                  .idle_timeout = pool.idle_timeout};
    if (pool.gpus == 0 || !grant.may_use_cards) setenv(mask_variable, "", 1);
    return detect_equipment(settings, std::nullopt, DeclaredCard{pool.gpu_model, pool.vram, pool.gpus});
}

// A job gets every change from this to the worker's own environment. An image's variables are all such changes, and
// what leads to a submitter's own programs is taken away.
os::Environment environment_to_replace(const pool::Grant& grant, const os::Path& scratch) {
    if (!grant.has_own_image) return os::environment_from_listing(os::read_file(scratch / "environment").value_or(""));
    os::Environment replaced;
    for (const std::string& name : api::variables_that_hide_an_image()) replaced[name] = "";
    return replaced;
}

}  // namespace

int serve_as_rented_worker(const RentedStart& start) {
    const auto& [pool, number, invitation, scratch, started_at] = start;
    const pool::Grant grant = pool::backend_type(pool.backend).own_grant(os::own_environment());

    Time ends_at = grant.ends_at.value_or(Time::max());
    if (pool.time) ends_at = std::min(ends_at, started_at + *pool.time);
    AllocationLimits limits{.wind_down = pool.wind_down(), .patience = std::max<Duration>(pool.idle_timeout, 1min)};

    os::raise_file_limit();
    const os::Environment after_setup = os::own_environment();
    Equipment equipment = rented_equipment(pool, grant, pool.name + "-" + number);
    equipment.place.environment = after_setup;
    equipment.place.spec.allocation = os::variable("SLURM_JOB_ID");
    equipment.place.spec.node = os::lookup(after_setup, "SLURMD_NODENAME").value_or(equipment.place.spec.host);
    equipment.place.spec.why_no_cgroups = "it runs in an allocation";
    equipment.place.before_setup = environment_to_replace(grant, scratch);
    equipment.place.spec.workspaces = {scratch / "workspaces"};

    net::Loop loop;
    std::filesystem::permissions(
        scratch, std::filesystem::perms::others_exec | std::filesystem::perms::group_exec,
        geteuid() == 0 ? std::filesystem::perm_options::add : std::filesystem::perm_options::remove);
    Worker worker(loop, std::move(equipment), scratch / "spool", scratch / "checkpoints");
    if (ends_at != Time::max()) limits.time_left = ends_at - limits.wind_down - wall_clock();
    return serve_remotely(loop, worker, invitation, limits);
}

}  // namespace berth::worker
