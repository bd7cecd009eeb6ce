// Slurm's commands, as clients of berth's API. Each takes the words after its name, and returns its exit code.
#pragma once

#include "base/text.h"

namespace berth::slurm {

// Also for a link to berth by that name.
bool is_command(std::string_view name);

// Runs one of Slurm's commands, or `env`, and reports its failures as Slurm does.
int run_command(const std::string& name, const Strings& words);

// For `run` and `submit`, which pass over #SBATCH lines.
void warn_of_batch_script(const Strings& command, const std::string& directory);

int sbatch(const Strings& words);
int srun(const Strings& words);
// What `srun --jobid` runs inside that job. The pid of its first process comes before the words.
int srun_sent_in(const Strings& words);
int salloc(const Strings& words);
int squeue(const Strings& words);
int sacct(const Strings& words);
int scancel(const Strings& words);
int scontrol(const Strings& words);
int sinfo(const Strings& words);

// One line on stderr, such as "sbatch: warning: ...".
void complain(std::string_view command, std::string_view kind, std::string_view message);

// Scripts read Slurm's stderr along with its answer, as in `sbatch 2>&1 | awk`, so these go only to a terminal.
void tell_warnings(std::string_view command, const Strings& warnings);

}  // namespace berth::slurm
