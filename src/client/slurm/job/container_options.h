// srun's --container-image and its kin, which Slurm has from the plugin Pyxis.
#pragma once

#include "client/slurm/syntax/options.h"

namespace berth::slurm {

// It is srun's command, with what puts it into a container before it if the options ask for one.
Strings command_of_tasks(const Arguments& options);

}  // namespace berth::slurm
