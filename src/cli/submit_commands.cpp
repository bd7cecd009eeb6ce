#include <unistd.h>

#include <csignal>
#include <future>
#include <thread>

#include "cli/follow.h"
#include "cli/job_text.h"
#include "cli/pty.h"
#include "cli/submission.h"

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
    return 0;
}

int submit(const Arguments& arguments) {
    const api::Submission submission = submission_from(arguments);
    const std::string body = Client().post("/v1/jobs", to_compact_json(submission));
    const auto submitted = from_json<api::Submitted>(body);
    give_notices(submitted);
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
// A hang-up leaves a job running, unless the job is on the terminal that hung up.
class Interrupts {
public:
    explicit Interrupts(std::shared_ptr<const Pty> pty) : pty_(std::move(pty)) {
        sigemptyset(&signals_);
        for (const int signal : {SIGINT, SIGTERM, SIGWINCH}) sigaddset(&signals_, signal);
        if (pty_) sigaddset(&signals_, SIGHUP);
        pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    }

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
        for (int signal = 0; sigwait(&signals_, &signal) != 0 || signal == SIGWINCH;) {
            if (pty_) pty_->copy_window_size();
        }
    }

    sigset_t signals_{};
    std::shared_ptr<const Pty> pty_;
};

// Says why a job waits, each time that the reason changes, and gives up on one that can never run.
class WaitingNotes {
public:
    WaitingNotes(Client& client, IdRange ids, JobId job) : client_(client), ids_(ids), job_(job) {}

    void operator()() {
        const auto why = client_.get<Why>(job_path(job_, "/why"));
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

void attend_on_terminal(Client& client, IdRange ids, const Pty& pty) {
    LogReader states(client, ids.first);
    WaitingNotes note_waiting(client, ids, ids.first);
    for (JobState state = states.next().state; state == JobState::queued || state == JobState::held;
         state = states.next(2s).state) {
        note_waiting();
    }
    os::Pipe ended = os::make_pipe();
    std::thread([ids, signal = std::move(ended.write_end)] {
        try {
            Client waiter;
            await_jobs(waiter, {ids}, 50s, [](const api::Progress&) {});
        } catch (const Error& error) {
            say(error.what());
        }
    }).detach();
    pty.relay(ended.read_end.get());
}

int run(const Arguments& arguments) {
    api::Submission submission = submission_from(arguments);
    Client client;
    client.connect();
    if (submission.dry_run) {
        const auto submitted = from_json<api::Submitted>(client.post("/v1/jobs", to_compact_json(submission)));
        give_notices(submitted);
        return print_verdict(submitted);
    }
    if (arguments.has("pty") && client.is_remote()) fail(Fault::usage, "--pty works only on the server's own machine");
    const auto pty = arguments.has("pty") ? std::make_shared<const Pty>() : nullptr;
    if (pty) submission.context.terminal = pty->description();
    submission.refuse_unschedulable = true;
    submission.separate_stderr = true;

    const Interrupts interrupts(pty);
    const auto submitted = from_json<api::Submitted>(client.post("/v1/jobs", to_compact_json(submission)));
    const IdRange ids = ids_of(submitted);
    interrupts.watch_over(ids);
    client.be_patient();
    give_notices(submitted);
    try {
        if (pty) attend_on_terminal(client, ids, *pty);
        for (JobId job = ids.first; !pty && job <= ids.last; ++job)
            copy_log({client, job}, true, WaitingNotes(client, ids, job));
    } catch (const OutputClosed&) {
        cancel_quietly(ids);
        return 125;
    }
    api::Progress end = await_jobs(client, {ids}, 50s, [](const api::Progress&) {});
    // Like the program itself, `run` adds nothing to a plain exit code, nor to a launch error that is in the log.
    const auto failed =
        end.total == 1 && end.unsuccessful == 1 ? client.get<api::JobView>(job_path(ids.first)) : api::JobView{};
    const bool speaks_for_itself =
        failed.exit_code && (failed.end_reason == EndReason::exit || failed.end_reason == EndReason::launch_error);
    return speaks_for_itself ? end.exit_code.value() : report_end(end);
}

}  // namespace

Commands submit_commands() {
    std::vector<Option> run_options = submission_options();
    run_options.push_back({"pty", "", "Give it this terminal, for a shell or a debugger"});
    std::vector<Option> submit_options = run_options;
    submit_options.back() = json_option();
    Commands commands;  // a braced list would copy both tables
    commands.push_back({"run", "[COMMAND...]", "Queue a command, stream its output, and exit with its code",
                        std::move(run_options),
                        "berth run --vram 10G -- python train.py\nberth run --gpus 1 --pty -- bash", run, true});
    commands.push_back(
        {"submit", "[COMMAND...]", "Queue a command or a batch, and print its ids", std::move(submit_options),
         "berth submit --gpus 0.25 --sweep lr=0.1,0.01 --sweep seed=1,2,3 -- python train.py --lr {lr} --seed {seed}\n"
         "berth submit --gpus 1 --stdin < commands.txt",
         submit});
    return commands;
}

}  // namespace berth::cli
