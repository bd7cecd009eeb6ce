// One task of a running job in a container, for srun. This process is to it what a keeper is to a job with --image.
#pragma once

#include "model/container.h"

namespace berth::keeper {

// It has the cards, the directory and the variables of this process. The result is its exit code.
int run_contained_task(const std::string& image, std::vector<Mount> mounts, const Strings& command,
                       bool has_entry_point);

}  // namespace berth::keeper
