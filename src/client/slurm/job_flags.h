// From the options of sbatch or srun to the flags of `berth submit`.
#pragma once

#include "api/variables.h"
#include "client/client.h"
#include "client/slurm/syntax/options.h"

namespace berth::slurm {

// It also writes into `options` what the job has to know of the result. `own_flags`, from #BERTH lines, go before
// everything else. Options that turn out to have no effect are added to `without_effect`.
Arguments job_flags(Client& client, Arguments& options, const Strings& own_flags, Strings& without_effect);

// With all but the script, its arguments and --export.
SlurmScript script_for(const Arguments& flags, const api::ServerStatus& server);

// It is one warning that names them all, or none.
Strings warning_on(const Strings& options_without_effect);

}  // namespace berth::slurm
