// The environment variables that berth itself sets or reads.
#pragma once

#include "model/spec.h"
#include "os/environment.h"

namespace berth::api {

// Lists, as K=V, the variables that berth set only because the submitter had not.
constexpr const char* defaulted_variable = "BERTH_DEFAULTED";

// For a job on a worker inside a Slurm allocation, that allocation's id. The job does not get SLURM_JOB_ID.
constexpr const char* allocation_variable = "BERTH_SLURM_JOB_ID";

// For a job from sbatch: the directory that its Slurm commands share, and the server that they are to talk to.
constexpr const char* sbatch_directory_variable = "BERTH_SBATCH_DIR";
constexpr const char* sbatch_server_variable = "BERTH_SBATCH_SERVER";

// The job's id as Slurm's commands give it.
constexpr const char* slurm_id_variable = "BERTH_SBATCH_ID";
// A container that srun starts needs the job's --grace.
constexpr const char* grace_variable = "BERTH_GRACE_MS";

// A rerun may have only some tasks of an array. This says how many of them follow this one.
constexpr const char* later_tasks_variable = "BERTH_SBATCH_LATER_TASKS";

// A script reaches `berth slurm job` in variables. They are in hex, so that nothing in it is taken for a path to move.
std::vector<RawText> variables_for(const std::optional<SlurmScript>& script);
// It removes those variables.
std::optional<SlurmScript> take_script(os::Environment& environment);

// A default does not pass to the jobs that a job submits.
void set_default(os::Environment& environment, const std::string& name, const std::string& value);
bool is_defaulted(const os::Environment& environment, const std::string& name);

// If `commands` start several ranks with torchrun or accelerate, these share the threads that berth has given the job.
void share_threads_among_ranks(os::Environment& environment, std::string_view commands);

// Removes berth's secrets, and whatever it gave to a job that this process runs in. That job's port, for one, must
// not pass to the jobs that it submits.
void remove_own_variables(os::Environment& environment);

// This process's variables as K=V, without those and without the rank that a launcher may have given it.
std::vector<RawText> environment_to_submit();

// These lead to programs and libraries of the machine that they were set on.
const Strings& variables_that_hide_an_image();

}  // namespace berth::api
