#include "worker/keeper/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <sys/ioctl.h>
#include <array>
#include <csignal>

#include "os/files.h"
#include "os/processes.h"
#include "os/signals.h"
#include "os/spawn.h"
#include "os/unix_socket.h"
#include "transfer/bridge.h"
#include "transfer/checkpoint_layout.h"
#include "worker/keeper/container/home.h"
#include "worker/keeper/marker.h"
#include "worker/keeper/supervision.h"

namespace berth::keeper {
namespace {

class Keeper {
public:
    explicit Keeper(const os::Path& socket) : listener_(os::listen_at(socket, 0600)) {}

    void run() {
        while (running_ || (worker_ && !retiring_)) {
            wait_for_news();
            if (running_) advance();
        }
    }

private:
    void wait_for_news() {
        Child* child = running_ ? &running_->child() : nullptr;
        std::vector<pollfd> watched{{signals_.descriptor(), POLLIN},
                                    {worker_.get(), POLLIN},
                                    {listener_.get(), POLLIN},
                                    {child != nullptr && child->output ? child->output->descriptor() : -1, POLLIN},
                                    {input() != nullptr ? input()->descriptor() : -1, POLLOUT},
                                    {child != nullptr ? child->execution->descriptor() : -1, POLLIN}};
        if (child != nullptr && child->own_terminal)
            std::ranges::copy(child->own_terminal->watched(), std::back_inserter(watched));
        const auto wait =
            running_ ? std::chrono::ceil<Duration>(running_->next_deadline() - Supervision::Clock::now()) : -1ms;
        poll(watched.data(), watched.size(), static_cast<int>(running_ ? std::max(wait, 0ms).count() : -1));
        if (watched[0].revents != 0) read_signals();
        if (watched[3].revents != 0) child->output->copy();
        if (watched[1].revents != 0) read_orders();
        if (watched[2].revents != 0) accept_worker();
    }

    // A launch that is refused must not have taken any of it.
    Input* input() {
        const bool takes_input = running_ && running_->child().input && running_->progress().pid != 0;
        return takes_input ? &running_->child().input.value() : nullptr;
    }

    void read_signals() {
        for (const int signal : signals_.take()) {
            if (signal != SIGCHLD && signal != SIGXFSZ && running_) running_->note_signal();
        }
    }

    void read_orders() {
        if (!os::read_with_descriptors(worker_.get(), inbox_, streams_)) worker_ = {};
        while (auto order = os::take_line<Order>(inbox_)) {
            if (order->assignment && !running_) launch(std::move(*order->assignment));
            if (order->stop && running_ && order->stop->id == job_.id) running_->stop(order->stop->cause);
            if (order->time_limit && running_ && order->time_limit->id == job_.id)
                running_->set_time_limit(order->time_limit->time);
            if (order->input && running_ && order->input->id == job_.id && running_->child().input)
                running_->child().input->add(*order->input);
            if (order->visit && !streams_.empty()) {
                admit(*order->visit, std::move(streams_.front()));
                streams_.pop_front();
            }
        }
    }

    void admit(const api::Visit& visit, os::Fd stream) {
        const bool is_for_terminal = visit.is_for_terminal();
        try {
            const bool is_for_this_job = running_ && visit.launch == job_.id;
            const Progress progress = is_for_this_job ? running_->progress() : Progress{};
            const bool is_ending = !progress.is_at_work || progress.is_terminating;
            if (!is_for_this_job || (is_for_terminal ? !running_->child().own_terminal : is_ending))
                fail(Fault::refused, "job {} is ending", visit.launch.job);
            if (progress.pid == 0) fail(Fault::refused, "the container of job {} has not started yet", job_.id.job);
            if (is_for_terminal) return running_->child().own_terminal.value().attach(std::move(stream));
            running_->child().execution->admit(visit, stream);
        } catch (const Error& error) {
            transfer::turn_down(std::move(stream), error.what());
        }
    }

    void accept_worker() {
        os::Fd successor(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
        if (!successor || !running_ || os::peer_uid(successor.get()) != geteuid()) return;
        worker_ = std::move(successor);
        inbox_.clear();
        streams_.clear();
        running_->child().results->report_again();
        start_reported_.reset();
    }

    bool worker_is_gone() const {
        pollfd connection{worker_.get(), POLLRDHUP};
        return !worker_ || poll(&connection, 1, 0) > 0;
    }

    void launch(Assignment job) {
        if (!job.inherited) job.inherited = std::move(job_.inherited);
        job_ = std::move(job);
        marker_ = create_marker(job_);
        if (!marker_ && errno == EEXIST) {
            report({.already_launched = true});
        } else if (!marker_) {
            finish(worker_fault(fmt::format("cannot write {}: {}", job_.marker.bytes, errno_text(errno))));
        } else if (worker_is_gone()) {
            // Its successor may have looked before the marker was there, and launched the job itself.
            finish({.ending = Ending::withdrawn});
        } else {
            spawn();
        }
    }

    void spawn() {
        auto result = start_child(job_);
        if (auto* child = std::get_if<Child>(&result)) {
            append_to_marker(marker_,
                             {.pid = child->execution->progress().pid, .spawned_by_ticks = os::ticks_since_boot()});
            running_.emplace(job_, std::move(*child));
            start_reported_.reset();
        } else {
            finish(std::get<Outcome>(std::move(result)));
        }
    }

    void advance() {
        auto outcome = running_->advance();
        if (const auto progress = input() != nullptr ? input()->feed() : std::nullopt)
            report({.input_taken = api::InputTaken{job_.id, *progress}});
        if (outcome) {
            retiring_ = running_->child().execution->leaves_daemons();
            finish(std::move(*outcome));
        } else if (running_->has_settled() && start_reported_ != running_->progress().is_in_background) {
            start_reported_ = running_->progress().is_in_background;
            report({.started = start()});
        } else if (auto results = running_->child().results->poll(worker_keeps_up())) {
            results->id = job_.id;
            report({.results = std::move(results)});
        }
    }

    // A write to a worker that is frozen would block, and the keeper would then miss its fence.
    bool worker_keeps_up() const {
        int unread = 0;
        return worker_ && ioctl(worker_.get(), TIOCOUTQ, &unread) == 0 && unread == 0;
    }

    api::Started start() {
        const Child& child = running_->child();
        const Progress progress = running_->progress();
        return {
            job_.id, progress.pid, child.commit, child.changed_files, {}, job_.record.port, progress.is_in_background};
    }

    void finish(Outcome outcome) {
        // A launch that has not run is no attempt, so nothing else would ever remove its log.
        if (outcome.ending == Ending::refused || (running_ && !has_run(outcome))) unlink(job_.log.bytes.c_str());
        outcome.at = wall_clock();
        api::Ended ended{job_.id, std::move(outcome)};
        if (running_ && running_->progress().pid != 0) {
            ended.start = start();
            running_->child().results->finish(ended);
            if (auto note = save_results_from_home(job_)) ended.outcome.notes.push_back(std::move(*note));
            std::error_code error;
            const bool is_empty = std::filesystem::is_empty(job_.record.checkpoint_directory.bytes, error);
            ended.outcome.left_checkpoints = !is_empty && error != std::errc::no_such_file_or_directory;
            if (!is_empty && !running_->is_fenced_off() && !job_.checkpoints.hands_over)
                sync_checkpoints(running_->child(), ended.outcome);
        }
        if (ended.outcome.stopped == StopCause::superseded || (running_ && running_->is_fenced_off())) let_go();
        running_.reset();
        close_marker(std::exchange(marker_, {}), job_, ended);
        report({.ended = ended, .retiring = retiring_});
    }

    // The end is recorded durably, so a power cut must not take the files that it stands for.
    void sync_checkpoints(const Child& child, Outcome& outcome) const try {
        const os::BorrowedRights rights(child.account);
        os::sync_tree(job_.record.checkpoint_directory.bytes);
    } catch (const Error& error) {
        if (has_succeeded(outcome)) outcome.ending = Ending::lost;
        if (outcome.detail.empty())
            outcome.detail = fmt::format("its checkpoints have not reached the disk: {}", error.what());
    }

    void let_go() const try {
        const os::Path directory = job_.record.checkpoint_directory.bytes;
        const os::BorrowedRights rights(
            os::rights_to_write_in(directory.parent_path(), os::account_to_become(job_.record.user)));
        transfer::CheckpointLayout(directory).let_go(job_.id.number);
    } catch (const Error&) {
        return;  // Its successor then starts in a copy.
    }

    void report(const Report& report) {
        if (worker_ && !os::write_line(worker_.get(), report)) worker_ = {};
    }

    // A stray `pkill berth` or hang-up must not take the keeper from its job. With SIGXFSZ among them, a log that
    // reaches `ulimit -f` is only a failed write.
    os::SignalQueue signals_{{SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGXFSZ}};
    os::Fd listener_;
    os::Fd worker_{os::daemon_channel};
    std::string inbox_;
    std::deque<os::Fd> streams_;  // of visits whose orders are yet to be read
    Assignment job_;
    os::Fd marker_;
    std::optional<Supervision> running_;
    std::optional<bool> start_reported_;  // Once it has been, this says whether the job was in the background.
    bool retiring_ = false;
};

}  // namespace

int run_keeper(const os::Path& socket) {
    os::close_from(os::daemon_channel + 1);
    if (fcntl(os::daemon_channel, F_SETFD, FD_CLOEXEC) != 0) fail(Fault::usage, "only a worker starts a keeper");
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 || chdir("/") != 0) fail_errno("become a keeper");
    prctl(PR_SET_NAME, os::keeper_process_name);
    Keeper(socket).run();
    unlink(socket.c_str());
    return 0;
}

}  // namespace berth::keeper
