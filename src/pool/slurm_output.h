// Reading the output of Slurm's commands.
#pragma once

#include "pool/backend.h"

namespace berth::pool {

// Reads squeue's "id|array index|state|reason|name" lines, and keeps those named with `prefix`.
std::vector<Listed> parse_squeue(std::string_view output, std::string_view prefix);

// The job id in sbatch's output, which a site's wrapper may surround with banners.
std::optional<std::string> parse_sbatch(std::string_view output);

}  // namespace berth::pool
