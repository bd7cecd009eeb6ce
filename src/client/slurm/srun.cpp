#include <unistd.h>

#include <thread>

#include "api/variables.h"
#include "client/slurm/commands.h"
#include "client/slurm/job/batch_job.h"
#include "client/slurm/job/own_server.h"
#include "client/slurm/job/step.h"
#include "client/slurm/job_flags.h"
#include "client/slurm/job_ids.h"
#include "client/slurm/syntax/job_options.h"
#include "client/terminal/terminal.h"
#include "os/files.h"
#include "os/job_processes.h"
#include "os/spawn.h"

namespace berth::slurm {
namespace {

[[noreturn]] void become_berth(const Strings& words, const os::Environment& environment) {
    std::vector<RawText> argv{{"berth"}};
    for (const std::string& word : words) argv.push_back({word});
    execve(os::running_executable, os::c_strings(argv).data(), os::c_strings(os::entries_of(environment)).data());
    fail_errno("run berth");
}

// The same srun then runs inside the job, on its first node.
int enter_job(const std::string& id, const Strings& words) {
    Client client;
    connect_to_own_server(client);
    const auto jobs = find_jobs(client, id);
    if (!jobs) fail(Fault::refused, "Invalid job id specified");
    auto job = client.get<api::JobView>(job_path(jobs->ids.back().last));
    // The server learns a job's pid only with its first sample.
    while (job.state == JobState::running && !job.pid && !job.worker_offline) {
        std::this_thread::sleep_for(100ms);
        job = client.get<api::JobView>(job_path(job.id));
    }
    Strings inside{"exec",
                   std::to_string(job.id),
                   "--",
                   os::running_executable,
                   "slurm",
                   "enter",
                   std::to_string(job.pid.value_or(0))};
    std::ranges::copy(words, std::back_inserter(inside));
    become_berth(inside, os::own_environment());
}

// The job does nothing but run `command`: salloc's own, or else this same srun.
int run_as_job(Arguments options, Strings without_effect, const Strings& command) {
    options.options.try_emplace("job-name", Strings{os::Path(options.operands.front()).filename()});
    Client client;
    const api::ServerStatus server = connect_to_own_server(client);
    Arguments flags = job_flags(client, options, {}, without_effect);
    tell_warnings(options.has("interactive") ? "salloc" : "srun", warning_on(without_effect));
    flags.options[options.has("pty") ? "pty" : "input"] = {"true"};
    if (const auto directory = options.value("chdir"); directory) flags.options["cwd"] = {*directory};
    flags.options["no-snapshot"] = {"true"};  // It has no way to turn down [defaults], and nobody pulls after it.
    if (options.has("immediate")) flags.options["now"] = {"true"};
    if (options.has("test-only")) flags.options["dry-run"] = {"true"};

    SlurmScript shipped = script_for(flags, server);
    for (const std::string& word : command) shipped.arguments.push_back({word});
    Strings words{"run"};
    for (const auto& [name, values] : flags.options) {
        const bool is_switch =
            contains(Strings{"pty", "input", "now", "dry-run", "hold", "no-snapshot", "preemptible"}, name);
        for (const std::string& value : values) words.push_back("--" + name + (is_switch ? "" : "=" + value));
    }
    std::ranges::move(batch_job_command(options, options.operands.front()), std::back_inserter(words));
    os::Environment environment = os::environment_from(api::variables_for(shipped));
    environment.merge(os::own_environment());
    become_berth(words, environment);
}

int run_srun(const Strings& words, bool was_sent_in) {
    const Arguments options = parse_srun_options(words);
    if (options.operands.empty()) fail(Fault::refused, "No command given to execute.");
    if (contains(options.operands, ":")) fail(Fault::refused, "berth has no heterogeneous jobs, which the : asks for");
    Strings without_effect = check_options(options);
    const std::string own_job = os::variable("BERTH_JOB_ID");
    const std::string id = options.value("jobid").value_or(own_job);
    if (id != own_job && (own_job.empty() || id != os::variable(api::slurm_id_variable)) && !was_sent_in)
        return enter_job(id, words);
    if (own_job.empty()) {
        Arguments of_step = options;
        of_step.options.erase("chdir");
        Strings step = words_for_step(of_step);
        step.emplace_back("--");
        std::ranges::copy(options.operands, std::back_inserter(step));
        return run_as_job(options, std::move(without_effect), step);
    }
    std::ranges::move(options_of_a_whole_job(options), std::back_inserter(without_effect));
    if (options.has("test-only")) fail(Fault::refused, "--test-only is for a new job, and this srun is inside one");
    if (!options.has("quiet")) tell_warnings("srun", warning_on(without_effect));
    return run_step(options);
}

}  // namespace

int srun(const Strings& words) {
    return run_srun(words, false);
}

int salloc(const Strings& words) {
    Arguments options = parse_salloc_options(words);
    const Strings without_effect = check_options(options);
    options.options["interactive"] = {""};
    if (is_terminal(STDIN_FILENO) && is_terminal(STDOUT_FILENO)) options.options["pty"] = {""};
    if (options.operands.empty()) {
        options.operands = {unless_empty(os::variable("SHELL")).value_or("/bin/sh")};
        options.options.try_emplace("job-name", Strings{"interactive"});
    }
    return run_as_job(options, without_effect, options.operands);
}

// `exec` gives it the environment that the job began with. That of the script has Slurm's variables too.
int srun_sent_in(const Strings& words) {
    const auto first_process = static_cast<pid_t>(parse_integer(words.at(0), 1, INT32_MAX));
    for (const os::Process& child : os::ProcessTable().children(first_process)) {
        auto environment =
            os::environment_from_listing(os::read_file(fmt::format("/proc/{}/environ", child.pid)).value_or(""));
        if (!environment.contains(api::sbatch_directory_variable) || environment.contains("SLURM_STEP_ID")) continue;
        environment["TERM"] = os::variable("TERM");
        clearenv();
        for (const auto& [name, value] : environment) setenv(name.c_str(), value.c_str(), 1);
        break;
    }
    return run_srun({words.begin() + 1, words.end()}, true);
}

}  // namespace berth::slurm
