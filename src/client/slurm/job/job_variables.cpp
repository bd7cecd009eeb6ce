#include "client/slurm/job/job_variables.h"

#include <unistd.h>

#include "api/variables.h"
#include "client/slurm/job/allocation.h"
#include "client/slurm/syntax/host_list.h"
#include "client/slurm/syntax/job_array.h"
#include "client/slurm/syntax/layout.h"
#include "client/slurm/syntax/values.h"
#include "os/users.h"

namespace berth::slurm {
namespace {

int64_t number_in(const os::Environment& environment, const char* name) {
    return to_integer(os::lookup(environment, name).value_or("")).value_or(0);
}

void add_array_variables(os::Environment& environment, const JobArray& array) {
    const int64_t position = number_in(environment, "BERTH_INDEX");
    const int64_t later_tasks = environment.contains(api::later_tasks_variable)
                                    ? number_in(environment, api::later_tasks_variable)
                                    : array.size() - 1 - position;
    environment["SLURM_ARRAY_JOB_ID"] = std::to_string(number_in(environment, api::slurm_id_variable) + later_tasks);
    environment["SLURM_ARRAY_TASK_ID"] = std::to_string(array.task_at(position));
    environment["SLURM_ARRAY_TASK_COUNT"] = std::to_string(array.size());
    environment["SLURM_ARRAY_TASK_MIN"] = std::to_string(array.tasks().front().first);
    environment["SLURM_ARRAY_TASK_MAX"] = std::to_string(array.tasks().back().last);
    environment["SLURM_ARRAY_TASK_STEP"] = std::to_string(array.step());
}

// These are set only if their options were given.
void repeat_options(os::Environment& environment, const Arguments& options) {
    using Names = std::initializer_list<std::pair<const char*, const char*>>;
    for (const auto& [option, name] : Names{{"account", "SLURM_JOB_ACCOUNT"},
                                            {"qos", "SLURM_JOB_QOS"},
                                            {"cpus-per-task", "SLURM_CPUS_PER_TASK"},
                                            {"cpus-per-gpu", "SLURM_CPUS_PER_GPU"},
                                            {"gpus", "SLURM_GPUS"},
                                            {"gpus-per-node", "SLURM_GPUS_PER_NODE"},
                                            {"gpus-per-task", "SLURM_GPUS_PER_TASK"},
                                            {"ntasks-per-node", "SLURM_NTASKS_PER_NODE"},
                                            {"ntasks-per-gpu", "SLURM_NTASKS_PER_GPU"},
                                            {"distribution", "SLURM_DISTRIBUTION"},
                                            {"gpu-bind", "SLURM_GPU_BIND"}}) {
        if (const auto value = options.value(option)) environment[name] = *value;
    }
    for (const auto& [option, name] : Names{{"mem", "SLURM_MEM_PER_NODE"},
                                            {"mem-per-cpu", "SLURM_MEM_PER_CPU"},
                                            {"mem-per-gpu", "SLURM_MEM_PER_GPU"}}) {
        if (const auto size = options.parsed(option, parse_memory))
            environment[name] = std::to_string(*size / mebibyte);
    }
    if (const auto mode = options.value("open-mode")) environment["SLURM_OPEN_MODE"] = lower(mode->substr(0, 1));
    if (options.has("overcommit")) environment["SLURM_OVERCOMMIT"] = "1";
}

}  // namespace

void clear_for_slurm(os::Environment& environment) {
    os::remove_matching(environment, {"SLURM_*", "SLURMD_*", "SRUN_*", "PMI_*", "PMIX_*"});
    for (const char* name : {"MASTER_ADDR", "MASTER_PORT", "NODE_RANK", "PET_NNODES", "PET_NODE_RANK",
                             "PET_MASTER_ADDR", "PET_NPROC_PER_NODE"}) {
        if (api::is_defaulted(environment, name)) environment.erase(name);
    }
    // The real commands would take this job's id for one of the cluster's. With no config they can only fail.
    api::set_default(environment, "SLURM_CONF", "/dev/null");
    // A job that began under an older berth has only the one id.
    environment.try_emplace(api::slurm_id_variable, environment["BERTH_JOB_ID"]);
}

void add_job_variables(os::Environment& environment, const Arguments& options, const Strings& nodes) {
    const Layout layout = layout_of(options);
    const auto node_count = static_cast<int>(nodes.size());
    const auto set = [&](std::initializer_list<const char*> names, const auto& value) {
        for (const char* name : names) environment[name] = fmt::format("{}", value);
    };
    set({"SLURM_JOB_ID", "SLURM_JOBID"}, number_in(environment, api::slurm_id_variable));
    set({"SLURM_JOB_NAME"}, options.value("job-name").value_or(""));
    set({"SLURM_JOB_PARTITION"}, options.value("partition").value_or(default_partition));
    set({"SLURM_CLUSTER_NAME"}, "berth");
    set({"SLURM_JOB_USER"}, os::user_name(geteuid()));
    set({"SLURM_JOB_UID"}, geteuid());
    set({"SLURM_JOB_GID"}, getegid());
    set({"SLURM_JOB_NODELIST", "SLURM_NODELIST"}, compress_host_list(nodes));
    set({"SLURM_JOB_NUM_NODES", "SLURM_NNODES"}, node_count);
    set({"SLURMD_NODENAME"}, nodes.front());
    set({"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS"}, 0);
    set({"SLURM_CPUS_ON_NODE"}, layout.cpus);
    set({"SLURM_JOB_CPUS_PER_NODE"}, format_counts(std::vector(nodes.size(), layout.cpus)));
    const int tasks_with_room = node_count * (layout.cpus / count_of(options, "cpus-per-task").value_or(1));
    set({"SLURM_TASKS_PER_NODE"},
        format_counts(spread(layout.counts_tasks ? layout.tasks : tasks_with_room, node_count)));
    if (layout.counts_tasks) set({"SLURM_NTASKS", "SLURM_NPROCS"}, layout.tasks);
    if (const Strings cards = cards_in(environment); !cards.empty()) {
        set({"SLURM_JOB_GPUS"}, join(cards, ","));
        set({"SLURM_GPUS_ON_NODE"}, cards.size());
    }
    if (const int64_t attempt = number_in(environment, "BERTH_ATTEMPT"); attempt > 1)
        set({"SLURM_RESTART_COUNT"}, attempt - 1);
    if (const auto array = options.value("array")) add_array_variables(environment, JobArray(*array));
    repeat_options(environment, options);
    // The claim is that of all the tasks on the node.
    if (const auto cpus = options.value("cpus-per-task"); cpus && api::is_defaulted(environment, "OMP_NUM_THREADS"))
        api::set_default(environment, "OMP_NUM_THREADS", *cpus);
}

}  // namespace berth::slurm
