// The parts of talking to Slurm that serve outside its backend too.
#pragma once

#include "pool/grant.h"
#include "pool/site.h"

namespace berth::pool {

// Reads squeue's "id|array index|state|reason|name" lines, and keeps those named with `prefix`.
std::vector<Listed> parse_squeue(std::string_view output, std::string_view prefix);

// The job id in sbatch's output, which a site's wrapper may surround with banners.
std::optional<std::string> parse_sbatch(std::string_view output);

// Asks `sbatch --test-only`, which queues nothing.
std::optional<Trouble> try_submit(const PoolSettings& settings, const Site& site);

// What Slurm gave the allocation that has this environment.
Grant slurm_grant(const os::Environment& environment);

}  // namespace berth::pool
