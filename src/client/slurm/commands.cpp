#include "client/slurm/commands.h"

#include <unistd.h>

#include <csignal>

#include "client/slurm/job/batch_job.h"
#include "client/slurm/job/job_directory.h"
#include "client/slurm/job/signalling.h"
#include "client/slurm/own_flags.h"
#include "client/slurm/syntax/job_options.h"
#include "client/slurm/syntax/script.h"
#include "client/terminal/terminal.h"
#include "config/home.h"
#include "os/files.h"
#include "os/spawn.h"

namespace berth::slurm {
namespace {

// Tools choose their options by it.
constexpr const char* imitated_version = "22.05.8";

int print_environment(const Strings& words) {
    if (!words.empty()) fail(Fault::usage, "it takes no arguments; write: eval \"$(berth slurm env)\"");
    const os::Path directory = Home::personal().per_host / "slurm-commands";
    link_commands(directory, os::own_executable());
    print(fmt::format("export PATH={}:\"$PATH\"\n", shell_quote(directory.string())));
    confirm("to make that take effect, run: eval \"$(berth slurm env)\"");
    return 0;
}

int run_job(const Strings& words) {
    Arguments options = parse_options(kept_options, words);
    follow_claim(options);
    return run_batch_job(options);
}

// scancel runs this inside a job. Its words are a pid, a signal and, for a job from sbatch, the recipients.
int pass_signal(const Strings& words) {
    const auto number = [&](size_t at) { return static_cast<int>(parse_integer(words.at(at), 0, INT32_MAX)); };
    const bool is_sent = words.size() > 2 ? send_order(number(0), {number(1), static_cast<Recipients>(number(2))})
                                          : kill(number(0), number(1)) == 0;
    if (!is_sent) fail_errno("signal the job");
    return 0;
}

int dispatch_to(const std::string& name, const Strings& words) {
    const std::string first = words.empty() || !is_command(name) ? "" : words[0];
    if (first == "--version" || first == "-V")
        return print(fmt::format("slurm {} (berth {})\n", imitated_version, BERTH_VERSION)), 0;
    if (first == "--help" || first == "--usage" || (first == "-h" && name != "squeue" && name != "sinfo")) {
        print(fmt::format(
            "This is berth's {0}. It takes the usual options of Slurm's {0}, and names any that it cannot honour.\n"
            "docs/slurm.md in berth's manual lists what differs.\n",
            name));
        return 0;
    }
    const std::map<std::string, int (*)(const Strings&)> commands{
        {"sbatch", sbatch},         {"srun", srun},       {"salloc", salloc},      {"squeue", squeue},
        {"sacct", sacct},           {"scancel", scancel}, {"scontrol", scontrol},  {"sinfo", sinfo},
        {"env", print_environment}, {"job", run_job},     {"enter", srun_sent_in}, {"signal", pass_signal}};
    return commands.at(name)(words);
}

}  // namespace

bool is_command(std::string_view name) {
    return contains(command_names, name);
}

void complain(std::string_view command, std::string_view kind, std::string_view message) {
    os::write_all(STDERR_FILENO, fmt::format("{}: {}: {}\n", command, kind, printable(message)));
}

void tell_warnings(std::string_view command, const Strings& warnings) {
    for (const std::string& warning : is_terminal(STDERR_FILENO) ? warnings : Strings())
        complain(command, "warning", warning);
}

int run_command(const std::string& name, const Strings& words) {
    if (!is_command(name) && !contains(Strings{"env", "job", "enter", "signal"}, name)) {
        const Strings known(command_names.begin(), command_names.end());
        fail(Fault::usage, "`berth slurm` takes env, {}, and not '{}'{}", join(known, ", "), name,
             suggestion(name, known));
    }
    try {
        return dispatch_to(name, words);
    } catch (const Error& error) {
        if (!is_command(name)) throw;
        complain(name, "error", error.what());
        return error.fault() == Fault::usage && (name == "sbatch" || name == "srun") ? 255 : 1;
    }
}

void warn_of_batch_script(const Strings& command, const std::string& directory) {
    const Strings words = command.size() == 1 ? split(command[0], " ") : command;
    const bool is_given_to_a_shell =
        words.size() > 1 && contains(Strings{"sh", "bash", "zsh"}, os::Path(words[0]).filename());
    if (words.empty()) return;
    const std::string& name = words[is_given_to_a_shell ? 1 : 0];
    const os::Path path = os::Path(directory) / name;
    if (std::error_code error; !std::filesystem::is_regular_file(path, error)) return;
    if (has_sbatch_lines(os::read_part(path, 0, 16 * kibibyte)))
        warn(fmt::format("the #SBATCH lines in {0} have no effect here; `berth slurm sbatch {0}` follows them", name));
}

}  // namespace berth::slurm
