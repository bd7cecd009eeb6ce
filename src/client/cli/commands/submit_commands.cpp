#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <thread>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/console.h"
#include "client/flags/search.h"
#include "client/flags/submission.h"
#include "client/input.h"
#include "client/pull.h"
#include "client/render/job_output.h"
#include "client/render/job_text.h"
#include "client/slurm/commands.h"
#include "client/submit.h"
#include "os/environment.h"
#include "os/processes.h"
#include "os/pty.h"

namespace berth::cli {
namespace {

IdRange ids_of(const api::Submitted& submitted) {
    return {submitted.first_id.value(), submitted.last_id.value()};
}

void give_notices(const api::Submitted& submitted) {
    for (const auto& warning : submitted.warnings) {
        if (submitted.first_id || !warning.ends_with(submitted.why.summary))
            warn(warning);  // a dry run prints its verdict
    }
    if (submitted.leaves_gpus_unused && is_terminal(STDERR_FILENO))
        say("this job gets no GPU; add --gpus or --vram if it needs one");
}

int print_verdict(const api::Submitted& submitted) {
    print(format_why(submitted.count == 1 ? "the job" : fmt::format("the first of {} jobs", submitted.count),
                     submitted.why));
    if (submitted.count == 1) return 0;
    for (const std::string& command : submitted.commands) print("  $ " + printable(command) + "\n");
    if (const int64_t more = submitted.count - std::ssize(submitted.commands); more > 0 && !submitted.commands.empty())
        print(fmt::format("  and {} more\n", more));
    return 0;
}

int submit(const Arguments& arguments) {
    const api::Submission submission = submission_from(arguments);
    slurm::warn_of_batch_script(arguments.operands, submission.cwd.bytes);
    Client client;
    const std::string body = submit_to(client, submission);
    const auto submitted = from_json<api::Submitted>(body);
    give_notices(submitted);
    tell_seed(submission, submission.key);
    if (arguments.has("json")) return print(body + "\n"), 0;
    if (submission.dry_run) return print_verdict(submitted);
    print(format_ids({ids_of(submitted)}) + "\n");
    if (submitted.why.verdict == Verdict::waiting && submitted.warnings.empty() && is_terminal(STDERR_FILENO)) {
        say(fmt::format("job {} waits: {}", ids_of(submitted).first, submitted.why.summary));
    }
    return 0;
}

void cancel_quietly(IdRange ids) {
    Client().exchange(
        {.method = "POST", .path = "/v1/actions/cancel", .body = to_json(api::JobChange{format_ids({ids})})});
}

// The first Ctrl-C cancels, and the output goes on to the job's end. The second stops waiting for that.
// A hang-up leaves a job running, unless the job is on the terminal that hung up, or gets its input from here.
class Interrupts {
public:
    Interrupts(bool has_terminal, bool passes_input) {
        sigemptyset(&signals_);
        for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals_, signal);
        if (has_terminal || (passes_input && !os::is_ignored(SIGHUP))) sigaddset(&signals_, SIGHUP);
        pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    }

    // While there is no job to cancel, they can end this process as usual.
    void let_through(bool lets) const { pthread_sigmask(lets ? SIG_UNBLOCK : SIG_BLOCK, &signals_, nullptr); }

    void watch_over(IdRange ids) const {
        std::thread([*this, ids] {
            await_interrupt();
            say(fmt::format("cancelling {}; press Ctrl-C again to stop waiting", name_jobs({ids})));
            const auto cancelling = std::async(std::launch::async, cancel_quietly, ids);
            await_interrupt();
            cancelling.wait_for(1s);
            std::_Exit(125);
        }).detach();
    }

private:
    void await_interrupt() const {
        for (int signal = 0; sigwait(&signals_, &signal) != 0;) continue;
    }

    sigset_t signals_{};
};

// Says why a job waits, each time that the reason changes, and gives up on one that can never run.
class WaitingNotes {
public:
    WaitingNotes(Client& client, IdRange ids, JobId job) : client_(client), ids_(ids), job_(job) {}

    void operator()() {
        const auto why = client_.get<Why>(job_path(job_, "/why"), {{"estimates", "false"}});
        if (why.verdict == Verdict::unschedulable) {
            cancel_quietly(ids_);
            fail(Fault::refused, "job {} has become unschedulable, and is cancelled: {}", job_, why.summary);
        }
        if (why.verdict != Verdict::waiting && why.verdict != Verdict::held) return;
        if (std::exchange(reason_, why.reason) == why.reason) return;
        const bool is_for_cards = why.reason == Reason::cards_busy && why.workers.size() == 1;
        say(fmt::format("job {} {}: {}{}", job_, why.verdict == Verdict::held ? "is held" : "waits", why.summary,
                        is_for_cards ? ": " + why.workers[0].detail : ""));
    }

private:
    Client& client_;
    IdRange ids_;
    JobId job_;
    std::optional<Reason> reason_;
};

Terminal own_terminal(const Client& client) {
    const os::WindowSize size = os::window_size_of(STDIN_FILENO);
    if (client.is_remote()) return {.rows = size.rows, .columns = size.columns};
    return {getpid(), os::find_process(getpid()).value().start_ticks, size.rows, size.columns};
}

// It attaches again whenever the link breaks, until the job has ended.
void attend_on_terminal(Client& client, IdRange ids, const os::SignalQueue& resizes) {
    const WaitingNotes notes(client, ids, ids.first);
    std::string said;
    for (Duration pause = 5ms; await_start(client, ids.first, notes) == JobState::running;
         pause = std::min<Duration>(2 * pause, 500ms)) {
        ConsoleEnd end;
        try {
            end =
                attend(client.open_stream({.method = "POST", .path = job_path(ids.first, "/terminal")}), true, resizes);
        } catch (const Error& error) {
            end.error = error.what();
        }
        if (end.was_open && !end.exit_code) say("the link to the job broke; it runs on, and this tries again");
        // A refusal that passes at once means only that the job is just starting or ending.
        if (!end.error.empty() && pause == 500ms && std::exchange(said, end.error) != end.error) say(end.error);
        if (end.was_open) pause = 5ms;
        std::this_thread::sleep_for(pause);
    }
}

// A job that has had only part of its input must not go on to a result.
void pass_input_in_background(JobId job) {
    std::thread([job] {
        try {
            pass_input_to(job);
        } catch (const Error& error) {
            say(fmt::format("cancelling job {}, since its input broke off: {}", job, error.what()));
            kill(getpid(), SIGTERM);
        }
    }).detach();
}

void hint_at_unused_input() {
    struct stat input{};
    const bool is_redirected = fstat(STDIN_FILENO, &input) == 0 && (S_ISFIFO(input.st_mode) || S_ISREG(input.st_mode));
    if (is_redirected) confirm("this job reads /dev/null; add --input to give it what you have piped or redirected");
}

// How a single job has ended is said anyway.
void say_notes(const api::JobView& job, bool is_single) {
    for (const std::string& note : notes_beside(is_single ? job.summary : "", job.notes))
        warn(fmt::format("job {}: {}", job.id, note));
}

// Without a snapshot those files would be right here.
void point_to_pull(Client& client, const api::JobView& job, IdRange ids) {
    try {
        if (count_changes(client, job) == 0) return;
        say(fmt::format("there are new files in or beside its workspace; see `berth pull {}`", format_ids({ids})));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a hint must not cost the job's exit code
    }
}

// Like the program itself, `run` adds nothing to a plain exit code, nor to a launch error that is in the log.
int report_end_of_run(const api::Progress& end, const api::JobView& job, bool has_terminal) {
    const bool is_in_log = job.end_reason == EndReason::launch_error && job.last_line && !has_terminal;
    if (end.total == 1 && job.exit_code && job.exit_code == end.exit_code && job.failed_rank.value_or(0) == 0 &&
        (job.end_reason == EndReason::exit || is_in_log))
        return end.exit_code.value();
    const int exit_code = report_end(end);
    if (job.failed_rank > 0 && job.last_line)
        say(fmt::format("its last line: {}; see `berth logs {} --node {}`", *job.last_line, job.id, *job.failed_rank));
    return exit_code;
}

int run(const Arguments& arguments) {
    if (arguments.has("input") && arguments.has("stdin"))
        fail(Fault::usage, "--input and --stdin both want the standard input; give only one of them");
    api::Submission submission = submission_from(arguments);
    slurm::warn_of_batch_script(arguments.operands, submission.cwd.bytes);
    submission.input = arguments.has("input") && !arguments.has("pty");
    Client client;
    client.connect();
    if (submission.dry_run) {
        const auto submitted = from_json<api::Submitted>(submit_to(client, submission));
        give_notices(submitted);
        return print_verdict(submitted);
    }
    const bool pty = arguments.has("pty");
    const auto resizes = pty ? std::optional(os::SignalQueue({SIGWINCH})) : std::nullopt;
    if (pty) submission.context.terminal = own_terminal(client);
    if (pty && submission.worker_env)
        submission.context.overrides.insert(submission.context.overrides.begin(), {"TERM=" + os::variable("TERM")});
    submission.refuse_unschedulable = true;
    submission.separate_stderr = true;
    submission.attends = true;

    const Interrupts interrupts(pty, submission.input);
    const auto submitted = from_json<api::Submitted>(
        submit_to(client, submission, [&](bool is_freezing) { interrupts.let_through(is_freezing); }));
    const IdRange ids = ids_of(submitted);
    interrupts.watch_over(ids);
    client.be_patient();
    // Most short jobs are over before a second connection would be of any use.
    attend_in_background(ids.first, pty || submission.input ? 0ms : 500ms);
    give_notices(submitted);
    if (submission.input) pass_input_in_background(ids.first);
    if (pty) pass_on_warnings_in_background(ids.first);
    if (!submission.input && !submission.lines && !pty) hint_at_unused_input();
    api::JobView job;
    bool has_all_output = true;
    try {
        for (JobId id = ids.first; id <= ids.last; ++id) {
            if (resizes) {
                attend_on_terminal(client, ids, *resizes);
            } else if (!copy_log(LogReader(client, id).attending(), true, WaitingNotes(client, ids, id))) {
                say(fmt::format("some output of job {} was cut or lost before it could be passed on", id));
                has_all_output = false;
            }
            job = client.get<api::JobView>(job_path(id));
            say_notes(job, ids.size() == 1);
        }
    } catch (const OutputClosed&) {
        cancel_quietly(ids);
        return 125;
    }
    if (job.workspace) point_to_pull(client, job, ids);
    const int exit_code = report_end_of_run(await_jobs(client, {ids}, {50s}, [](const api::Progress&) {}), job, pty);
    return has_all_output ? exit_code : 125;
}

}  // namespace

Commands submit_commands() {
    std::vector<Option> run_options = submission_options();
    std::vector<Option> submit_options = run_options;
    add_options(run_options, how_it_runs,
                {{"input", "", "Pass this standard input on to it; otherwise it reads /dev/null", 'i'},
                 {"pty", "", "Give it this terminal, for a shell or a debugger"}});
    submit_options.push_back(json_option());
    Commands commands;  // a braced list would copy both tables
    commands.push_back({"run", "[COMMAND...]", "Queue a command, stream its output, and exit with its code",
                        std::move(run_options),
                        "berth run --vram 10G -- python train.py\nberth run --gpus 1 --pty -- bash", run, true});
    commands.push_back({"submit", "[COMMAND...]", "Queue a command or a batch, and print its ids",
                        std::move(submit_options),
                        "berth submit --gpus 0.25 --sweep lr=0.1,0.01 -- python train.py --lr {lr}\n"
                        "berth submit --gpus 1 --stdin < commands.txt",
                        submit});
    return commands;
}

}  // namespace berth::cli
