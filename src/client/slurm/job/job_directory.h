#pragma once

#include <array>

#include "os/environment.h"
#include "os/fd.h"

namespace berth::slurm {

constexpr std::array<std::string_view, 8> command_names{"sbatch", "srun",    "salloc",   "squeue",
                                                        "sacct",  "scancel", "scontrol", "sinfo"};

// Makes each of those names in `directory` a link to `program`.
void link_commands(const os::Path& directory, const os::Path& program);

// A private directory on one node of a job, for as long as this lasts. Its `bin` has the commands, as links to the
// binary of this very process, so an upgrade changes nothing under a running job.
class JobDirectory {
public:
    JobDirectory();
    JobDirectory(const JobDirectory&) = delete;
    JobDirectory& operator=(const JobDirectory&) = delete;
    ~JobDirectory();

    const os::Path& path() const { return path_; }

private:
    os::Path path_;
    os::Fd lock_;
};

// Both go by the job directory that `job` names, and do nothing if it names none.
void put_commands_on_path(os::Environment& environment, const os::Environment& job);
void take_commands_off_path(os::Environment& environment, const os::Environment& job);

}  // namespace berth::slurm
