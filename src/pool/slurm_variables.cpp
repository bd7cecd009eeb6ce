#include "pool/slurm_variables.h"

#include "api/variables.h"

namespace berth::pool {
namespace {

// SLURM_JOB_GPUS numbers cards within the node, and runs parallel to the mask that the worker got its cards from.
Strings node_numbers_of(const Claim& claim, const os::Environment& worker_environment, const WorkerSpec& spec) {
    const Strings granted = split(os::lookup(worker_environment, "SLURM_JOB_GPUS").value_or(""), ",");
    Strings numbers;
    for (const CardClaim& claimed : claim.cards) {
        const auto position =
            static_cast<size_t>(std::ranges::find(spec.cards, claimed.uuid, &Card::uuid) - spec.cards.begin());
        const bool is_known = granted.size() == spec.cards.size() && position < granted.size();
        numbers.push_back(is_known ? granted[position] : std::to_string(claimed.index));
    }
    return numbers;
}

}  // namespace

void hide_allocation(os::Environment& environment) {
    static const Strings identity{"SLURM_JOB_ID", "SLURM_JOBID", "SLURM_JOB_NAME", "SLURM_ARRAY_*",
                                  "SLURM_RESTART_COUNT"};
    static const Strings task{"SLURM_NTASKS*", "SLURM_NPROCS", "SLURM_PROCID", "SLURM_LOCALID",
                              "SLURM_NODEID",  "SLURM_GTIDS",  "SLURM_TASK*",  "SLURM_STEP*",
                              "SLURM_SRUN_*",  "SRUN_*",       "PMI_*",        "PMIX_*"};
    static const Strings size{"SLURM_CPU*",  "SLURM_JOB_CPUS_*", "SLURM_GPU*",    "SLURM_JOB_GPUS",
                              "SLURM_MEM_*", "SLURM_TRES_*",     "SLURM_SUBMIT_*"};
    for (const Strings* patterns : {&identity, &task, &size}) os::remove_matching(environment, *patterns);
}

os::Environment own_slurm_variables(const api::Launch& launch, const os::Environment& worker_environment,
                                    const WorkerSpec& spec) {
    const auto allocation = os::lookup(worker_environment, "SLURM_JOB_ID");
    if (!allocation) return {};
    const Claim& claim = launch.claim;
    os::Environment variables{{api::allocation_variable, *allocation},
                              {"SLURM_SUBMIT_DIR", launch.cwd.bytes},
                              {"SLURM_SUBMIT_HOST", launch.submit_host}};
    for (const char* name : {"SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE"})
        variables[name] = std::to_string(threads_for(claim.millicpus));
    if (claim.mem > 0) variables["SLURM_MEM_PER_NODE"] = std::to_string((claim.mem + mebibyte - 1) / mebibyte);
    if (claim.cards.empty()) return variables;
    variables["SLURM_GPUS_ON_NODE"] = std::to_string(claim.cards.size());
    variables["SLURM_JOB_GPUS"] = join(node_numbers_of(claim, worker_environment, spec), ",");
    return variables;
}

}  // namespace berth::pool
