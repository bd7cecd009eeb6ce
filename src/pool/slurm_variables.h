// What a job sees of the Slurm allocation that its worker runs in. Programs take Slurm's variables to be about
// themselves: Lightning reads its world size from SLURM_NTASKS, and names its log folder after SLURM_JOB_ID.
#pragma once

#include "api/protocol.h"
#include "os/environment.h"

namespace berth::pool {

// Removes the variables that say which Slurm job and task a process is, and how large. Those that describe the node,
// the cluster or a site's scratch space stay.
void hide_allocation(os::Environment& environment);

// The job's own size and directory under Slurm's names, for scripts that were written for Slurm. None unless
// `worker_environment` is that of an allocation.
os::Environment own_slurm_variables(const api::Launch& launch, const os::Environment& worker_environment,
                                    const WorkerSpec& spec);

}  // namespace berth::pool
