#include <unistd.h>

#include "os/spawn.h"
#include "slurm_commands/commands.h"
#include "slurm_commands/job/batch_job.h"
#include "slurm_commands/job/own_server.h"
#include "slurm_commands/job/step.h"
#include "slurm_commands/job_flags.h"
#include "slurm_commands/job_ids.h"
#include "slurm_commands/syntax/job_options.h"

namespace berth::slurm {
namespace {

[[noreturn]] void become_berth(const Strings& words, const os::Environment& environment) {
    std::vector<RawText> argv{{"berth"}};
    for (const std::string& word : words) argv.push_back({word});
    execve(os::running_executable, os::c_strings(argv).data(), os::c_strings(os::entries_of(environment)).data());
    fail_errno("run berth");
}

// Throws for a value that would change what runs.
void check_step_options(const Arguments& options, Strings& without_effect) {
    const std::string binding = options.value("gpu-bind").value_or("none");
    const std::string distribution = options.value("distribution").value_or("block");
    if (options.value("mpi").value_or("none") != "none")
        fail(Fault::refused,
             "berth cannot honour --mpi, since it serves no PMI; use mpirun, or leave it out if the program is no MPI "
             "one");
    if (binding == "closest") {
        without_effect.emplace_back("--gpu-bind=closest");
    } else if (binding != "none" && !binding.starts_with("per_task:")) {
        fail(Fault::refused, "berth cannot honour --gpu-bind={}; it has none and per_task:N", binding);
    }
    if (!os::matches_any(distribution, {"block*", "cyclic*"}) && !distribution.starts_with('*'))
        fail(Fault::refused, "berth cannot honour --distribution={}; it has block and cyclic", distribution);
}

int enter_job(const Arguments& options, const std::string& id) {
    Client client;
    connect_to_own_server(client);
    const auto jobs = find_jobs(client, id);
    if (!jobs) fail(Fault::refused, "Invalid job id specified");
    if (count_of(options, "ntasks") > 1 || options.has("nodelist"))
        fail(Fault::refused,
             "with --jobid, srun runs one task on the job's first node; `berth exec --node` reaches the others");
    Strings words{"exec", std::to_string(jobs->ids.front().first), "--"};
    std::ranges::copy(options.operands, std::back_inserter(words));
    become_berth(words, os::own_environment());
}

// The job does nothing but run this same srun.
int run_as_job(Arguments options, Strings without_effect) {
    options.options.try_emplace("job-name", Strings{os::Path(options.operands.front()).filename()});
    Client client;
    const api::ServerStatus server = connect_to_own_server(client);
    Arguments flags = job_flags(client, options, {}, without_effect);
    tell_of_options_without_effect("srun", without_effect);
    flags.options[options.has("pty") ? "pty" : "input"] = {"true"};
    if (options.has("immediate")) flags.options["now"] = {"true"};
    if (options.has("test-only")) flags.options["dry-run"] = {"true"};

    Parcel parcel = parcel_for(flags, server);
    for (const Strings& part : {words_for_step(options), Strings{"--"}, options.operands}) {
        for (const std::string& word : part) parcel.arguments.push_back({word});
    }
    Strings words{"run"};
    for (const auto& [name, values] : flags.options) {
        const bool is_switch =
            contains(Strings{"pty", "input", "now", "dry-run", "hold", "no-snapshot", "preemptible"}, name);
        for (const std::string& value : values) words.push_back("--" + name + (is_switch ? "" : "=" + value));
    }
    std::ranges::move(batch_job_command(options, options.operands.front()), std::back_inserter(words));
    os::Environment environment = pack(parcel);
    environment.merge(os::own_environment());
    become_berth(words, environment);
}

}  // namespace

int srun(const Strings& words) {
    const Arguments options = parse_srun_options(words);
    if (options.operands.empty()) fail(Fault::refused, "No command given to execute.");
    if (contains(options.operands, ":")) fail(Fault::refused, "berth has no heterogeneous jobs, which the : asks for");
    Strings without_effect = check_options(options);
    check_step_options(options, without_effect);
    const std::string own_job = os::variable("BERTH_JOB_ID");
    if (const std::string id = options.value("jobid").value_or(own_job); id != own_job) return enter_job(options, id);
    if (own_job.empty()) return run_as_job(options, std::move(without_effect));
    if (options.has("test-only")) fail(Fault::refused, "--test-only is for a new job, and this srun is inside one");
    if (!options.has("quiet")) tell_of_options_without_effect("srun", without_effect);
    return run_step(options);
}

}  // namespace berth::slurm
