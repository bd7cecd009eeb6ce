#include "client/slurm/syntax/job_options.h"

#include "os/environment.h"

namespace berth::slurm {
namespace {

constexpr OptionTable placing_options =
    "begin,b= constraint,C= exclude,x= hold,H nice? nodelist,w= priority= test-only";

constexpr OptionTable shared_options =
    "chdir,D= exclusive? export= help,h quiet,Q tasks-per-node= tres-per-task= usage version,V";

constexpr OptionTable sbatch_options = "ignore-pbs kill-on-invalid-dep= parsable requeue wait,W wrap=";

constexpr OptionTable srun_options =
    "exact immediate,I? jobid= kill-on-bad-exit,K? label,l mpi= overlap pty relative,r= unbuffered,u wait,W= whole";

constexpr OptionTable salloc_options = "bell immediate,I? kill-command,K? no-bell";

// These are the options of Slurm's plugin Pyxis that berth honours.
constexpr OptionTable container_options =
    "container-entrypoint container-image= container-mount-home container-mounts= container-workdir=";

constexpr OptionTable site_options =
    "accel-bind= acctg-freq= cluster= cluster-constraint= clusters,M= contiguous core-spec,S= cores-per-socket= "
    "cpu-bind= cpu_bind= cpu-freq= delay-boot= disable-status,X extra-node-info,B= get-user-env? gpu-freq= gres-flags= "
    "hint= licenses,L= mail-type= mail-user= mcs-label= mem-bind= network= no-kill,k? ntasks-per-core= oversubscribe,s "
    "power= prefer= profile= propagate? quit-on-interrupt reservation= slurmd-debug= sockets-per-node= spread-job "
    "switches= thread-spec= threads-per-core= time-min= tmp= use-min-nodes verbose,v wait-all-nodes= wckey= "
    "batch= consolidate-segments extra= oom-kill-step? segment= spread-segments stepmgr "
    "compress? msg-timeout= resources= send-libs? threads,T= no-container-entrypoint container-env= container-writable "
    "no-container-mount-home no-container-remap-root";

constexpr OptionTable refused_options =
    "bb= bbf= bcast? container= deadline= epilog= export-file= gid= "
    "gpus-per-socket= het-group= multi-prog no-allocate,Z nodefile,F= ntasks-per-socket= "
    "preserve-env,E prolog= reboot resv-ports? task-epilog= task-prolog= uid= "
    "container-id= external-launcher tres-bind= wait-for-children bcast-exclude= no-shell x11? "
    "container-name= container-readonly container-remap-root container-save=";

constexpr OptionTable job_only_options = "begin constraint dependency hold nice partition priority signal";

constexpr OptionTable memory_options = "mem mem-per-cpu mem-per-gpu";

// "cpu=4,gres/gpu:a100=1" says what --cpus-per-task and --gpus-per-task do.
void spell_out_tres(Arguments& options) {
    for (std::string item : list_of(options, "tres-per-task")) {
        std::ranges::replace(item, '=', ':');
        const Strings parts = split(item, "/:");
        const auto amount =
            parts.begin() + std::min(std::ssize(parts), ptrdiff_t{lower(item).starts_with("gres") ? 2 : 1});
        const std::string name = amount == parts.begin() ? "" : lower(*std::prev(amount));
        if ((name != "cpu" && name != "gpu") || amount == parts.end())
            fail(Fault::refused, "berth cannot honour --tres-per-task={}; it has cpu=N and gres/gpu=N", item);
        options.options[name + "s-per-task"] = {join({amount, parts.end()}, ":")};
    }
    options.options.erase("tres-per-task");
}

Arguments parse_with(OptionTable own, const Strings& words) {
    Arguments options = parse_options(fmt::format("{} {} {} {} {} {} {}", kept_options, placing_options, shared_options,
                                                  container_options, own, site_options, refused_options),
                                      words, true);
    if (auto old_spelling = options.options.extract("tasks-per-node"))
        options.options["ntasks-per-node"] = std::move(old_spelling.mapped());
    refuse_options(options, "interactive");
    spell_out_tres(options);
    if (std::ranges::count_if(names_in(memory_options), [&](const auto& name) { return options.has(name); }) > 1)
        fail(Fault::refused, "--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.");
    return options;
}

}  // namespace

Arguments parse_sbatch_options(const Strings& words) {
    Arguments options = parse_with(sbatch_options, words);
    if (options.has("container-image"))
        fail(Fault::refused, "berth cannot run the script itself in a container; give --container-image to its srun");
    refuse_options(options, container_options);
    return options;
}

Arguments parse_salloc_options(const Strings& words) {
    Arguments options = parse_with(salloc_options, words);
    refuse_options(options, fmt::format("array error input output {}", container_options));
    return options;
}

Arguments parse_srun_options(const Strings& words) {
    Arguments options = parse_with(srun_options, words);
    if (options.has("array")) fail(Fault::usage, "unrecognized option '--array'; it is one of sbatch");
    return options;
}

Strings words_for_step(Arguments options) {
    for (const std::string& name : names_in(fmt::format("{} account qos time", job_only_options)))
        options.options.erase(name);
    return words_for(options,
                     fmt::format("{} {} {} {}", kept_options, shared_options, srun_options, container_options));
}

Strings options_of_a_whole_job(const Arguments& options) {
    Strings given;
    for (const std::string& name : names_in(job_only_options)) {
        if (options.has(name)) given.push_back("--" + name);
    }
    return given;
}

Arguments sbatch_options_in_environment() {
    constexpr std::string_view pairs =
        "ACCOUNT:account ARRAY_INX:array CONSTRAINT:constraint CPUS_PER_GPU:cpus-per-gpu ERROR:error "
        "EXCLUSIVE:exclusive EXPORT:export GPUS:gpus GPUS_PER_NODE:gpus-per-node GPUS_PER_TASK:gpus-per-task GRES:gres "
        "INPUT:input JOB_NAME:job-name MEM_PER_CPU:mem-per-cpu MEM_PER_GPU:mem-per-gpu MEM_PER_NODE:mem "
        "NO_REQUEUE:no-requeue OPEN_MODE:open-mode OUTPUT:output PARTITION:partition QOS:qos REQUEUE:requeue "
        "RESERVATION:reservation SIGNAL:signal TIMELIMIT:time WAIT:wait";
    Arguments options;
    for (const std::string& pair : split(pairs, " ")) {
        const Strings names = split(pair, ":");
        const std::string value = os::variable(("SBATCH_" + names[0]).c_str());
        if (!value.empty()) options.options[names[1]] = {value};
    }
    return options;
}

void override_options(Arguments& options, const Arguments& stronger) {
    for (const OptionTable rivals :
         {memory_options, OptionTable("requeue no-requeue"), OptionTable("cpus-per-task cpus-per-gpu")}) {
        const Strings names = names_in(rivals);
        if (std::ranges::none_of(names, [&](const auto& name) { return stronger.has(name); })) continue;
        for (const std::string& name : names) options.options.erase(name);
    }
    for (const auto& [name, values] : stronger.options) options.options[name] = values;
}

Strings check_options(const Arguments& options) {
    refuse_options(options, refused_options);
    const std::string binding = options.value("gpu-bind").value_or("none");
    if (binding != "none" && binding != "closest" && !binding.starts_with("per_task:"))
        fail(Fault::refused, "berth cannot honour --gpu-bind={}; it has none and per_task:N", binding);
    const std::string distribution = options.value("distribution").value_or("block");
    if (!os::matches_any(distribution, {"block*", "cyclic*"}) && !distribution.starts_with('*'))
        fail(Fault::refused, "berth cannot honour --distribution={}; it has block and cyclic", distribution);
    if (options.value("mpi").value_or("none") != "none")
        fail(Fault::refused,
             "berth cannot honour --mpi, since it serves no PMI; use mpirun, or leave it out if the program does not "
             "use MPI");
    Strings without_effect;
    if (binding == "closest") without_effect.emplace_back("--gpu-bind=closest");
    for (const std::string& name : names_in(fmt::format("account qos {}", site_options))) {
        if (options.has(name)) without_effect.push_back("--" + name);
    }
    return without_effect;
}

}  // namespace berth::slurm
