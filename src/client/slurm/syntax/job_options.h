// The options of sbatch and srun, and what berth does with each: honour it, accept it with a word, or refuse it.
#pragma once

#include "client/slurm/syntax/options.h"

namespace berth::slurm {

// Those that a running job and the listings need. They are kept in the job's command, which every user can see.
constexpr OptionTable kept_options =
    "account,A= array,a= comment= cpus-per-gpu= cpus-per-task,c= dependency,d= distribution,m= error,e= gpu-bind= "
    "gpus,G= gpus-per-node= gpus-per-task= gres= input,i= interactive job-name,J= mem= mem-per-cpu= mem-per-gpu= "
    "mincpus= no-requeue nodes,N= ntasks,n= ntasks-per-gpu= ntasks-per-node= open-mode= output,o= overcommit,O "
    "partition,p= qos,q= signal= time,t=";

Arguments parse_sbatch_options(const Strings& words);
Arguments parse_srun_options(const Strings& words);
Arguments parse_salloc_options(const Strings& words);

// For an srun that submits a job: its options that are about its tasks, and not about that job.
Strings words_for_step(Arguments options);

// For an srun inside a job: those of its options that come too late, as they are spelled.
Strings options_of_a_whole_job(const Arguments& options);

// From SBATCH_PARTITION and the like.
Arguments sbatch_options_in_environment();

// Puts `stronger` on top of `options`. An option also takes away those that contradict it.
void override_options(Arguments& options, const Arguments& stronger);

// Throws for an option that would change what runs, and that berth cannot honour. Returns those that matter only to
// a site, as they are spelled.
Strings check_options(const Arguments& options);

}  // namespace berth::slurm
