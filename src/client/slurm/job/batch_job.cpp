#include "client/slurm/job/batch_job.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <ranges>

#include "api/variables.h"
#include "client/slurm/job/job_directory.h"
#include "client/slurm/job/job_variables.h"
#include "client/slurm/job/other_nodes.h"
#include "client/slurm/job/step_ledger.h"
#include "client/slurm/job/stream_files.h"
#include "client/slurm/job/time_warning.h"
#include "client/slurm/syntax/file_pattern.h"
#include "client/slurm/syntax/job_options.h"
#include "client/slurm/syntax/layout.h"
#include "client/slurm/syntax/script.h"
#include "os/files.h"
#include "os/processes.h"
#include "os/spawn.h"
#include "snapshot/relocation.h"
#include "snapshot/workspace.h"

namespace berth::slurm {
namespace {

constexpr Duration pause_between_looks = 500ms;

// The job is started by a keeper, so this is the worker's own berth, wherever that is installed.
Strings start_of_command() {
    return {os::running_executable, "slurm", "job"};
}

void write_new_file(const os::Path& path, std::string_view text) {
    if (!os::write_all(os::open_file(path, O_WRONLY | O_CREAT, 0700).get(), text)) fail_errno("write " + path.string());
}

SlurmScript own_script(os::Environment& environment) {
    if (auto script = api::take_script(environment)) return std::move(*script);
    fail(Fault::refused, "this runs only as a job that sbatch or srun has submitted");
}

// A script writes to its files itself, as under Slurm. This copies what they gain to berth's log.
class LogCopy {
public:
    // It passes over anything but a regular file.
    void follow(const os::Path& path, int to) {
        if (std::error_code error; !std::filesystem::is_regular_file(path, error)) return;
        lseek(files_.emplace_back(os::open_file(path, O_RDONLY), to).first.get(), 0, SEEK_END);
    }

    // About that much of each file at most.
    void catch_up(Bytes most) const {
        for (const auto& [file, to] : files_) {
            std::string piece;
            for (Bytes copied = 0; copied < most && os::read_some(file.get(), piece); piece.clear()) {
                os::write_all(to, piece);
                copied += std::ssize(piece);
            }
        }
    }

private:
    std::vector<std::pair<os::Fd, int>> files_;
};

class BatchJob {
public:
    explicit BatchJob(const Arguments& options) : options_(options), sbatch_(own_script(environment_)) {}

    // Returns the script's wait status.
    int run() {
        const Meeting meeting(environment_, sbatch_.certificate, directory_.path());
        if (!sbatch_.has_slurm_id) environment_.erase(api::slurm_id_variable);
        const os::Environment given = environment_;
        clear_for_slurm(environment_);
        // A script that was submitted to release 1.1.0 may count on these.
        for (const char* name : {"MASTER_ADDR", "MASTER_PORT", "NODE_RANK"}) {
            if (!sbatch_.has_slurm_id && given.contains(name)) environment_[name] = given.at(name);
        }
        point_into_workspace();
        for (const auto& [name, value] : os::environment_from(sbatch_.environment)) environment_[name] = value;
        environment_[api::sbatch_directory_variable] = directory_.path();
        environment_[api::sbatch_server_variable] = sbatch_.server;
        os::make_directory(environment_["SLURM_TMPDIR"] = directory_.path() / "scratch");
        put_commands_on_path(environment_, environment_);
        if (meeting.rank > 0) return serve_as_other_node(meeting, signals_, environment_), 0;

        if (const auto warning = options_.parsed("signal", parse_time_warning))
            warner_.emplace(*warning, sbatch_.time_limit, sbatch_.server);
        Allocation allocation{.cpus = layout_of(options_).cpus,
                              .cards = static_cast<int>(cards_in(environment_).size()),
                              .environment = os::entries_of(environment_)};
        const Lifelines lifelines = gather_nodes(meeting, signals_, allocation);
        write_allocation(directory_.path(), allocation);
        add_job_variables(environment_, options_, allocation.names());
        environment_["SLURM_SUBMIT_DIR"] = sbatch_.submit_directory.bytes;
        environment_["SLURM_SUBMIT_HOST"] = sbatch_.submit_host;
        api::share_threads_among_ranks(environment_, sbatch_.script.bytes);
        start();
        while (!is_over()) advance();
        log_.catch_up(gibibyte);
        return status_.value();
    }

private:
    bool has_script() const { return !sbatch_.script.bytes.empty(); }

    // The keeper does this for other jobs, but it cannot see into the script.
    void point_into_workspace() {
        const auto path = os::lookup(environment_, "BERTH_WORKSPACE");
        if (!path) return;
        const Workspace workspace = snapshot::workspace_at(*path);
        sbatch_.submit_directory.bytes = snapshot::relocate(workspace, sbatch_.submit_directory.bytes);
        for (auto* texts : {&sbatch_.arguments, &sbatch_.environment}) {
            for (RawText& text : *texts) text.bytes = snapshot::relocate(workspace, text.bytes);
        }
        // People look for the script's output beside the script.
        const os::Path original =
            workspace.snapshot.top.bytes / os::Path(environment_["PWD"]).lexically_relative(*path);
        if (os::exists(original)) output_directory_ = original;
    }

    void open_files() {
        const std::string mode = options_.value("open-mode").value_or("");
        const std::string out_pattern = options_.value("output").value_or(default_output(options_.has("array")));
        const std::string err_pattern = options_.value("error").value_or(out_pattern);
        const os::Path out = output_directory_ / file_for(out_pattern, environment_);
        const os::Path err = output_directory_ / file_for(err_pattern, environment_);
        streams_[0] = open_for_input(file_for(options_.value("input").value_or("none"), environment_));
        streams_[1] = open_for_output(out, mode);
        streams_[2] = err == out ? os::copy_of(streams_[1].get()) : open_for_output(err, mode);
        if (is_its_own(out_pattern)) log_.follow(out, STDOUT_FILENO);
        if (err != out && is_its_own(err_pattern)) log_.follow(err, STDERR_FILENO);
    }

    // The tasks of an array that share a file would each copy the output of all.
    bool is_its_own(const std::string& pattern) const {
        os::Environment of_another = environment_;
        of_another["SLURM_JOB_ID"] = of_another["SLURM_ARRAY_TASK_ID"] = "";
        return !options_.has("array") || file_for(pattern, of_another) != file_for(pattern, environment_);
    }

    // A profile may set PATH anew, as Debian's does. bash reads BASH_ENV after that of a login, and runs the trap after
    // each file that the script reads in.
    void keep_commands_through_profiles() {
        const auto earlier = os::lookup(environment_, "BASH_ENV");
        const std::string mend = fmt::format("{{ [[ :$PATH: == *:{0}:* ]] || PATH={0}:$PATH; }} 2> /dev/null",
                                             shell_quote((directory_.path() / "bin").string()));
        environment_["BASH_ENV"] = directory_.path() / "before-script";
        write_new_file(environment_["BASH_ENV"],
                       fmt::format("{}\ntrap {} RETURN\n{}\n", mend, shell_quote(mend),
                                   earlier ? fmt::format("BASH_ENV={0}; [[ ! -r {0} ]] || . {0}", shell_quote(*earlier))
                                           : "unset BASH_ENV"));
    }

    // The interpreter is named here, since a temporary directory may allow nothing in it to be run.
    Strings prepare_script() {
        Strings argv = interpreter_of(sbatch_.script.bytes);
        const auto is_bash = [](const std::string& word) {
            return os::Path(split(word + " sh", " ").front()).filename() == "bash";
        };
        if (std::ranges::any_of(argv, is_bash) || argv.back().ends_with("login")) keep_commands_through_profiles();
        write_new_file(argv.emplace_back(directory_.path() / "slurm_script"), sbatch_.script.bytes);
        open_files();
        environment_["ENVIRONMENT"] = "BATCH";
        return argv;
    }

    void start() {
        Strings argv = has_script() ? prepare_script() : Strings{directory_.path() / "bin/srun"};
        if (options_.has("interactive")) {
            os::write_all(STDERR_FILENO,
                          fmt::format("salloc: Granted job allocation {}\n", environment_["SLURM_JOB_ID"]));
            // The shell looks for the command on the job's PATH.
            argv = {"/bin/sh", "-c", R"(exec "$@")", "salloc"};
        }
        for (const RawText& word : sbatch_.arguments) argv.push_back(word.bytes);
        // `berth rerun` appends its arguments to the command, after the script's name.
        std::ranges::copy(options_.operands | std::views::drop(1), std::back_inserter(argv));
        std::vector<int> streams{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
        if (has_script()) streams = {streams_[0].get(), streams_[1].get(), streams_[2].get()};
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        const int error = os::spawn(script_, argv[0].c_str(), argv, environment_, streams, has_script());
        if (error == 0) return;
        const std::string cause =
            fmt::format("cannot run {}, which the script's first line names: {}", argv[0], errno_text(error));
        os::write_all(streams_[2].get(), "slurmstepd: error: " + printable(cause) + '\n');
        throw Error(Fault::refused, cause);
    }

    // A job that is being stopped may have programs that still save, although its shell has gone.
    bool is_over() const { return status_ && (is_being_stopped_ ? !has_children_ : ledger_.running_steps().empty()); }

    void advance() {
        pollfd signals{signals_.descriptor(), POLLIN};
        poll(&signals, 1, static_cast<int>(pause_between_looks.count()));
        const bool had_ended = status_.has_value();
        take_signals();
        reap();
        // A keeper signals this process before the script, so its signal is here once the script has been reaped.
        take_signals();
        if (status_ && !had_ended && !is_being_stopped_) {
            for (const pid_t step : ledger_.running_steps()) kill(step, SIGTERM);
        }
        if (const auto order = warner_ ? warner_->take_if_due() : std::nullopt) carry_out(*order);
        log_.catch_up(16 * mebibyte);
    }

    void reap() {
        int status = 0;
        pid_t pid = 0;
        while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
            if (pid == script_) status_ = status;
        }
        has_children_ = pid == 0;
    }

    void take_signals() {
        for (const os::Signal& signal : signals_.take_with_senders()) take_signal(signal);
    }

    void take_signal(const os::Signal& signal) {
        if (const auto order = order_in(signal)) return carry_out(*order);
        if (!is_from_a_keeper(signal)) {
            const bool is_from_terminal = signal.sender == 0 && signal.number != SIGHUP;  // the script gets those too
            if (signal.number != SIGCHLD && !is_from_terminal) carry_out({signal.number, Recipients::script});
        } else if (!std::exchange(is_being_stopped_, true)) {
            note_stop();
        }
    }

    // People search their output files for these words.
    void note_stop() {
        const auto ran_for = std::chrono::steady_clock::now() - started_at_;
        const bool is_at_limit = sbatch_.time_limit && std::chrono::abs(ran_for - *sbatch_.time_limit) < 1s;
        os::write_all(
            streams_[2].get(),
            fmt::format("slurmstepd: error: *** JOB {0} ON {1} CANCELLED AT {2}{3} *** (see `berth show {0}`)\n",
                        environment_["SLURM_JOB_ID"], environment_["SLURMD_NODENAME"], format_moment(wall_clock()),
                        is_at_limit ? " DUE TO TIME LIMIT" : ""));
    }

    void carry_out(SignalOrder order) const {
        const std::vector<pid_t> steps =
            order.recipients == Recipients::script ? std::vector<pid_t>() : ledger_.running_steps();
        for (const pid_t step : steps) send_order(step, order);
        if (status_ || order.recipients == Recipients::tasks) return;
        if (order.recipients == Recipients::script) return void(kill(script_, order.signal));
        for (const pid_t pid : os::all_pids()) {
            if (getsid(pid) == script_ && !contains(steps, pid)) kill(pid, order.signal);
        }
    }

    const Arguments& options_;
    os::SignalQueue signals_ = listen_for_signals();
    os::Environment environment_ = os::own_environment();
    SlurmScript sbatch_;
    JobDirectory directory_;
    os::Path output_directory_;
    StepLedger ledger_{directory_.path()};
    std::optional<TimeWarner> warner_;
    std::array<os::Fd, 3> streams_;
    LogCopy log_;
    std::chrono::steady_clock::time_point started_at_ = std::chrono::steady_clock::now();
    pid_t script_ = 0;
    std::optional<int> status_;
    bool has_children_ = true;
    bool is_being_stopped_ = false;
};

// So that berth reports the signal that killed the script.
void die_of(int signal) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    (void)std::signal(signal, SIG_DFL);
    (void)raise(signal);
    pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
}

}  // namespace

int run_batch_job(const Arguments& options) {
    prctl(PR_SET_NAME, "berth-sbatch");
    const int status = BatchJob(options).run();
    if (WIFSIGNALED(status)) die_of(WTERMSIG(status));
    return os::exit_code_from(status);
}

Strings batch_job_command(const Arguments& options, const std::string& script_name) {
    Strings command = start_of_command();
    std::ranges::move(words_for(options, kept_options), std::back_inserter(command));
    command.insert(command.end(), {"--", script_name});
    return command;
}

std::optional<Arguments> options_in(const Strings& command) try {
    const Strings start = start_of_command();
    if (command.size() <= start.size() || !std::equal(start.begin(), start.end(), command.begin())) return std::nullopt;
    return parse_options(kept_options, {command.begin() + std::ssize(start), command.end()});
} catch (const Error&) {
    return std::nullopt;  // anyone can submit a command that only looks like one
}

}  // namespace berth::slurm
