#include "client/slurm/job/step.h"

#include <unistd.h>

#include <csignal>
#include <cstring>

#include "api/variables.h"
#include "client/slurm/job/container_options.h"
#include "client/slurm/job/job_variables.h"
#include "client/slurm/job/other_nodes.h"
#include "client/slurm/job/signalling.h"
#include "client/slurm/job/task_streams.h"
#include "client/slurm/syntax/export_list.h"
#include "client/slurm/syntax/values.h"
#include "os/limits.h"
#include "os/machine.h"

namespace berth::slurm {
namespace {

// Each task takes several descriptors.
constexpr size_t most_tasks_under_usual_limit = 100;

// Only the differences travel, so that a task keeps what berth has set for its own node.
void state_changes(Task& task, const os::Environment& before, const os::Environment& after) {
    os::Environment changed = after;
    for (const auto& [name, value] : before) {
        if (!after.contains(name)) task.unset.push_back(name);
        if (os::lookup(after, name) == value) changed.erase(name);
    }
    task.set = os::entries_of(changed);
}

os::Environment exported(const Arguments& options, os::Environment environment) {
    ExportList list = parse_export_list(
        options.value("export").value_or(os::lookup(environment, "SLURM_EXPORT_ENV").value_or("ALL")), environment);
    std::erase_if(environment, [&](const auto& entry) {
        return !list.has_all &&
               !os::matches_any(entry.first, {"SLURM*", "BERTH_*", "CUDA_DEVICE_ORDER", "GLOO_SOCKET_IFNAME", "PATH"});
    });
    list.named.merge(environment);
    return list.named;
}

class Step {
public:
    Step(const Arguments& options, const Allocation& allocation, std::vector<PlannedTask> planned)
        : options_(options), allocation_(allocation), planned_(std::move(planned)), streams_(options, planned_.size()) {
        if (const auto limit = options.parsed("time", parse_time_limit).value_or(std::nullopt))
            end_at_ = Clock::now() + *limit;
    }

    int run(const os::Environment& environment) {
        if (planned_.size() > most_tasks_under_usual_limit) os::raise_file_limit();
        try {
            start_all(exported(options_, environment));
        } catch (const Error&) {
            signal_all(SIGKILL);
            throw;
        }
        while (!std::ranges::all_of(tasks_, &Running::is_over)) advance();
        streams_.finish();
        report_failures();
        int highest = streams_.has_lost_output() ? 1 : 0;
        for (const Running& task : tasks_) highest = std::max(highest, task.end.value().exit_code.value());
        return highest;
    }

private:
    using Clock = std::chrono::steady_clock;

    struct Running {
        int id = 0;
        int node = 0;
        std::optional<TaskProcess> process;      // on this node
        std::optional<transfer::Bridge> bridge;  // on another
        std::optional<TaskEnd> end;
        bool is_reported = false;
        bool has_lost_its_reader = false;

        bool is_over() const { return end && !bridge; }
    };

    // Files are named from srun's own directory, which starting a task here changes.
    void start_all(const os::Environment& environment) {
        const os::Environment at_first = os::environment_from(allocation_.environment);
        const os::Path directory = std::filesystem::current_path() / options_.value("chdir").value_or("");
        for (PlannedTask& planned : planned_) {
            std::error_code ignored;  // the task is told
            std::filesystem::current_path(directory, ignored);
            planned.variables.insert(environment.begin(), environment.end());
            Task task{.directory = {directory}, .cards = planned.cards};
            for (const std::string& word : command_) task.argv.push_back({word});
            for (const std::string name : directory_variables) {
                if (at_first.contains(name)) task.first_nodes_directories.push_back({name + '=' + at_first.at(name)});
            }
            state_changes(task, at_first, planned.variables);
            const auto streams = streams_.open(tasks_.size(), std::exchange(planned.variables, {}));
            Running& running = tasks_.emplace_back(Running{static_cast<int>(tasks_.size()), planned.node});
            planned.node == 0 ? start_here(running, task, at_first, streams) : start_elsewhere(running, task, streams);
        }
    }

    void start_here(Running& running, const Task& task, const os::Environment& at_first,
                    const std::array<os::Fd, 3>& streams) {
        // A task on the terminal has to stay in its session.
        running.process.emplace(task, at_first, std::array{streams[0].get(), streams[1].get(), streams[2].get()},
                                running.id > 0 || !options_.has("pty"));
        look_after(running);
    }

    void start_elsewhere(Running& running, const Task& task, const std::array<os::Fd, 3>& streams) const {
        transfer::Bridge& bridge = running.bridge.emplace(start_on_other_node(node_of(running), task));
        bridge.send_from(streams[0].get(), transfer::Lane::main);
        bridge.deliver_to(streams[1].get(), transfer::Lane::main);
        bridge.deliver_to(streams[2].get(), transfer::Lane::errors);
    }

    const JobNode& node_of(const Running& task) const { return allocation_.nodes[static_cast<size_t>(task.node)]; }

    void advance() {
        std::vector<pollfd> watched{{signals_.descriptor(), POLLIN}};
        streams_.add_watched(watched);
        for (const Running& task : tasks_) {
            if (task.bridge) std::ranges::copy(task.bridge->watched(), std::back_inserter(watched));
        }
        const auto lingers = [](const Running& task) { return task.process && task.process->is_lingering(); };
        const bool has_deadline =
            std::min(end_at_, kill_at_) != Clock::time_point::max() || std::ranges::any_of(tasks_, lingers);
        poll(watched.data(), watched.size(), has_deadline ? 200 : -1);
        for (const os::Signal& signal : signals_.take_with_senders()) take_signal(signal);
        for (Running& task : tasks_) look_after(task);
        streams_.pass_on();
        if (Clock::now() >= end_at_) terminate();
        if (Clock::now() >= kill_at_) signal_all(SIGKILL);
        // The failure of some may leave the others waiting for ever, so it is told at once.
        if (!std::ranges::all_of(tasks_, &Running::is_over)) report_failures();
    }

    void take_signal(const os::Signal& signal) {
        if (const auto order = order_in(signal)) return signal_all(order->signal);
        if (is_from_a_keeper(signal)) {
            is_being_stopped_ = true;
        } else if (signal.number == SIGTERM) {
            terminate();
        } else if (signal.number != SIGCHLD && (signal.sender > 0 || !options_.has("pty"))) {
            signal_all(signal.number);
        }
    }

    void look_after(Running& task) {
        if (const auto end = task.process && !task.end ? task.process->poll(is_being_stopped_) : std::nullopt)
            note_end(task, *end);
        if (!task.bridge) return;
        for (const transfer::Notice& notice : task.bridge->step()) {
            if (notice.exit_code) note_end(task, notice);
        }
        if (task.bridge->has_lost_a_sink() && !std::exchange(task.has_lost_its_reader, true))
            task.bridge->tell({.signal = SIGPIPE});
        if (task.bridge->is_cut() && !task.end) {
            note_end(task, {.exit_code = 1, .error = "its node cannot be reached any more"});
            terminate();
        }
        if (task.end && task.bridge->has_delivered_all()) task.bridge.reset();
    }

    void note_end(Running& task, const TaskEnd& end) {
        task.end = end;
        const std::string kills = options_.value("kill-on-bad-exit")
                                      .value_or(unless_empty(os::variable("SLURM_KILL_BAD_EXIT")).value_or("0"));
        const Duration wait = count_of(options_, "wait", 0).value_or(0) * 1s;
        if (wait > 0s) end_at_ = std::min(end_at_, Clock::now() + wait);
        if (kills != "0" && end.exit_code != 0) end_at_ = Clock::now();
    }

    void terminate() {
        end_at_ = Clock::time_point::max();
        if (is_being_stopped_ || kill_at_ != Clock::time_point::max()) return;
        kill_at_ = Clock::now() + kill_wait;
        signal_all(SIGTERM);
    }

    void signal_all(int signal) {
        for (Running& task : tasks_) {
            if (task.end) continue;
            if (task.bridge) task.bridge->tell({.signal = signal});
            if (task.process) task.process->signal(signal);
        }
    }

    void report_failures() {
        std::map<std::pair<std::string, std::string>, std::vector<JobId>> by_node_and_cause;
        for (Running& task : tasks_) {
            if (!task.is_over() || std::exchange(task.is_reported, true)) continue;
            const TaskEnd& end = task.end.value();
            const std::string cause = !end.error.empty() ? end.error
                                      : end.signal > 0   ? strsignal(end.signal)
                                                       : fmt::format("Exited with exit code {}", end.exit_code.value());
            if (end.exit_code != 0) by_node_and_cause[{node_of(task).name, cause}].push_back(task.id);
        }
        for (const auto& [key, ids] : by_node_and_cause) {
            os::write_all(STDERR_FILENO,
                          printable(fmt::format("srun: error: {}: task{} {}: {}", key.first, ids.size() > 1 ? "s" : "",
                                                format_ids(ranges_of(ids)), key.second)) +
                              '\n');
        }
    }

    const Arguments& options_;
    Strings command_ = command_of_tasks(options_);
    const Allocation& allocation_;
    std::vector<PlannedTask> planned_;
    TaskStreams streams_;
    std::list<Running> tasks_;
    os::SignalQueue signals_ = listen_for_signals();
    Clock::time_point end_at_ = Clock::time_point::max();
    Clock::time_point kill_at_ = Clock::time_point::max();
    bool is_being_stopped_ = false;
};

}  // namespace

int run_step(const Arguments& options) {
    os::Environment environment = os::own_environment();
    const os::Path job_directory = os::variable(api::sbatch_directory_variable);
    Allocation allocation;
    if (job_directory.empty()) {
        allocation = {.nodes = {{os::host_name()}},
                      .cards = static_cast<int>(cards_in(environment).size()),
                      .environment = os::entries_of(environment)};
        Arguments for_the_job = options;
        for_the_job.options.try_emplace("job-name", Strings{os::Path(options.operands.front()).filename()});
        clear_for_slurm(environment);
        add_job_variables(environment, for_the_job, allocation.names());
    } else {
        allocation = read_allocation(job_directory);
    }
    // An order may come as soon as the step is in the ledger, and would otherwise end this process.
    const os::SignalQueue orders({SIGRTMIN});
    const StepLedger ledger(job_directory);
    return Step(options, allocation, plan_step(options, environment, allocation, ledger)).run(environment);
}

}  // namespace berth::slurm
