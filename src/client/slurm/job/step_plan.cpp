#include "client/slurm/job/step_plan.h"

#include <unistd.h>

#include <numeric>
#include <thread>

#include "client/slurm/syntax/host_list.h"
#include "client/slurm/syntax/layout.h"
#include "client/slurm/syntax/values.h"
#include "client/terminal/terminal.h"

namespace berth::slurm {
namespace {

std::vector<int> first_positions(int count) {
    std::vector<int> positions(static_cast<size_t>(count));
    std::iota(positions.begin(), positions.end(), 0);
    return positions;
}

// What a step has of one node.
struct Seat {
    int node = 0;
    int tasks = 0;
    std::vector<int> cards;
};

class StepPlanner {
public:
    StepPlanner(Arguments options, const os::Environment& environment, const Allocation& allocation,
                const StepLedger& ledger)
        : options_(std::move(options)), environment_(environment), allocation_(allocation), ledger_(ledger) {}

    std::vector<PlannedTask> plan() {
        inherit_options();
        choose_candidates();
        count_tasks();
        check_fit();
        const int step = await_room();
        std::vector<PlannedTask> tasks = distribute();
        for (PlannedTask& task : tasks) task.variables.merge(step_variables(step));
        return tasks;
    }

private:
    std::string job() const { return environment_.at("SLURM_JOB_ID"); }

    std::optional<int> inherited(const char* name) const {
        const auto text = os::lookup(environment_, name);
        return text ? count_of({{{name, {*text}}}}, name) : std::nullopt;
    }

    void tell(const std::string& line) const {
        if (!options_.has("quiet")) print_to(STDERR_FILENO, "srun: " + line + '\n');
    }

    [[noreturn]] void refuse(std::string_view cause) const {
        fail(Fault::refused, "Unable to create step for job {}: {}", job(), cause);
    }

    void inherit_options() {
        const auto inherit = [&](const char* option, const char* variable) {
            if (const auto value = os::lookup(environment_, variable))
                options_.options.try_emplace(option, Strings{*value});
        };
        inherit("gpu-bind", "SLURM_GPU_BIND");
        inherit("distribution", "SLURM_DISTRIBUTION");
        if (!options_.has("gres") && !options_.has("gpus") && !options_.has("gpus-per-node"))
            inherit("gpus-per-task", "SLURM_GPUS_PER_TASK");
    }

    // A node also answers to its worker's name, which squeue shows.
    std::optional<int> find_node(const std::string& name) const {
        const auto& nodes = allocation_.nodes;
        const auto found =
            std::ranges::find_if(nodes, [&](const JobNode& node) { return node.name == name || node.worker == name; });
        return found == nodes.end() ? std::nullopt : std::optional(static_cast<int>(found - nodes.begin()));
    }

    // Those that --nodelist names come first.
    void choose_candidates() {
        for (const std::string& name : expand_host_list(options_.value("nodelist").value_or(""))) {
            const auto node = find_node(name);
            if (!node)
                refuse(fmt::format("{} is none of its nodes, {}", name, compress_host_list(allocation_.names())));
            if (!contains(candidates_, *node)) candidates_.push_back(*node);
        }
        if (std::ssize(candidates_) >= nodes_of(options_).value_or(INT32_MAX)) return;
        std::vector<std::optional<int>> excluded;
        for (const std::string& name : expand_host_list(options_.value("exclude").value_or("")))
            excluded.push_back(find_node(name));
        for (int node = count_of(options_, "relative", 0).value_or(0); node < std::ssize(allocation_.nodes); ++node) {
            if (!contains(candidates_, node) && !contains(excluded, node)) candidates_.push_back(node);
        }
    }

    void count_tasks() {
        const auto available = static_cast<int>(candidates_.size());
        int nodes = nodes_of(options_).value_or(std::max(1, available));
        if (nodes > available) fail(Fault::refused, "Only allocated {} nodes asked for {}", available, nodes);
        const auto on_each = count_of(options_, "ntasks-per-node");
        int tasks = on_each ? *on_each * nodes : inherited("SLURM_NTASKS").value_or(nodes);
        if (const auto on_a_card = count_of(options_, "ntasks-per-gpu"); on_a_card && allocation_.cards > 0) {
            const int cards = cards_of(options_, nodes, 1).value_or(Cards{.count = allocation_.cards}).count;
            tasks = static_cast<int>(std::clamp<int64_t>(int64_t{*on_a_card} * cards * nodes, 1, INT32_MAX));
        }
        tasks = count_of(options_, "ntasks").value_or(tasks);
        if (tasks < nodes) {
            tell(fmt::format("Warning: can't run {0} processes on {1} nodes, setting nnodes to {0}", tasks, nodes));
            nodes = tasks;
        }
        counts_ = spread(tasks, nodes);
    }

    void check_fit() {
        const bool overcommits = options_.has("overcommit") || environment_.contains("SLURM_OVERCOMMIT");
        if (!overcommits && allocation_.cpus > 0 &&
            int64_t{counts_.front()} * own_cpus_per_task().value_or(1) > allocation_.cpus)
            refuse("More processors requested than permitted");
        if (options_.value("input") == "all" && (counts_.size() > 1 || counts_.front() > 1))
            refuse("berth cannot honour --input=all; give it a file, which each task then reads");
        if (cards_wanted(counts_.front()) > allocation_.cards)
            refuse(fmt::format("it asks for more than the job's {} on a node", counted(allocation_.cards, "GPU")));
    }

    std::optional<int> own_cpus_per_task() const {
        return options_.has("cpus-per-task") ? count_of(options_, "cpus-per-task") : inherited("SRUN_CPUS_PER_TASK");
    }

    // A step that does not say sees all the job's cards, and keeps nobody from them.
    std::optional<int> cards_wanted(int tasks) const {
        const auto cards = cards_of(options_, static_cast<int>(counts_.size()), tasks);
        return cards && cards->percent == 0 ? std::optional(cards->count) : std::nullopt;
    }

    // As in Slurm, a step has all the CPUs of its nodes unless it asks for exactly what it needs.
    int cpus_wanted(int tasks) const {
        if (!options_.has("exact") && !options_.has("exclusive") && !own_cpus_per_task()) return allocation_.cpus;
        const int64_t each = own_cpus_per_task().value_or(inherited("SLURM_CPUS_PER_TASK").value_or(1));
        return static_cast<int>(std::min<int64_t>(allocation_.cpus, tasks * each));
    }

    std::optional<Seat> take_seat(int node, int tasks) const {
        const auto wanted = cards_wanted(tasks);
        Seat seat{node, tasks, first_positions(wanted.value_or(allocation_.cards))};
        if (options_.has("overlap") || options_.has("pty")) return seat;
        const auto cards = ledger_.take(node, StepLedger::Resource::card, wanted.value_or(0), allocation_.cards);
        if (!cards || !ledger_.take(node, StepLedger::Resource::cpu, cpus_wanted(tasks), allocation_.cpus)) {
            ledger_.give_back(node);
            return std::nullopt;
        }
        if (wanted) seat.cards = *cards;
        return seat;
    }

    bool take_seats() {
        seats_.clear();
        for (const int node : candidates_) {
            if (auto seat = take_seat(node, counts_[seats_.size()])) seats_.push_back(std::move(*seat));
            if (seats_.size() == counts_.size()) return true;
        }
        return false;
    }

    // Returns the step's id.
    int await_room() {
        constexpr Duration first_pause = 10ms;
        for (Duration pause = first_pause;; pause = std::min<Duration>(2 * pause, 1s)) {
            ledger_.open_turn();
            if (take_seats()) {
                if (pause > first_pause) tell("Step created for job " + job());
                return ledger_.begin_step();
            }
            ledger_.give_up();
            if (options_.has("immediate")) refuse("Requested nodes are busy");
            if (pause == first_pause)
                tell(fmt::format("Job {} step creation temporarily disabled, retrying (Requested nodes are busy)",
                                 job()));
            std::this_thread::sleep_for(pause);
        }
    }

    std::vector<int> cards_of_task(const Seat& seat, int local_id) const {
        const std::string binding = options_.value("gpu-bind").value_or("");
        const int each = binding.starts_with("per_task:")
                             ? parse_cards(binding).count
                             : options_.parsed("gpus-per-task", parse_cards).value_or(Cards{}).count;
        if (binding == "none" || seat.cards.empty()) return seat.cards;
        const auto on_a_card =
            options_.has("ntasks-per-gpu") ? count_of(options_, "ntasks-per-gpu") : inherited("SLURM_NTASKS_PER_GPU");
        if (each == 0 && on_a_card) return {seat.cards[static_cast<size_t>(local_id / *on_a_card) % seat.cards.size()]};
        if (each == 0) return seat.cards;
        std::vector<int> own;
        for (int i = 0; i < std::min(each, static_cast<int>(seat.cards.size())); ++i)
            own.push_back(
                seat.cards[(static_cast<size_t>(local_id) * static_cast<size_t>(each) + static_cast<size_t>(i)) %
                           seat.cards.size()]);
        return own;
    }

    std::vector<PlannedTask> distribute() const {
        std::vector<std::pair<size_t, int>> places;  // a seat, and an id within it
        for (size_t seat = 0; seat < seats_.size(); ++seat) {
            for (int local_id = 0; local_id < seats_[seat].tasks; ++local_id) places.emplace_back(seat, local_id);
        }
        if (options_.value("distribution").value_or("").starts_with("cyclic"))
            std::ranges::stable_sort(places, {}, &std::pair<size_t, int>::second);
        std::vector<Strings> ids_by_seat(seats_.size());
        for (size_t id = 0; id < places.size(); ++id) ids_by_seat[places[id].first].push_back(std::to_string(id));
        std::vector<PlannedTask> tasks;
        for (const auto& [index, local_id] : places) {
            const Seat& seat = seats_[index];
            os::Environment variables{{"SLURM_PROCID", std::to_string(tasks.size())},
                                      {"SLURM_LOCALID", std::to_string(local_id)},
                                      {"SLURM_NODEID", std::to_string(index)},
                                      {"SLURM_GTIDS", join(ids_by_seat[index], ",")},
                                      {"SLURMD_NODENAME", allocation_.nodes[static_cast<size_t>(seat.node)].name}};
            if (allocation_.cpus > 0) variables["SLURM_CPUS_ON_NODE"] = std::to_string(cpus_wanted(seat.tasks));
            if (!seat.cards.empty()) variables["SLURM_GPUS_ON_NODE"] = std::to_string(seat.cards.size());
            if (allocation_.names_are_addresses) help_torchrun(variables, seat.node);
            tasks.push_back({seat.node, cards_of_task(seat, local_id), std::move(variables)});
        }
        return tasks;
    }

    // Its c10d rendezvous goes by host names, both to find out which node is the endpoint and to tell the others.
    void help_torchrun(os::Environment& variables, int node) const {
        if (!environment_.contains("PET_LOCAL_ADDR")) variables["PET_LOCAL_ADDR"] = variables.at("SLURMD_NODENAME");
        if (!environment_.contains("PET_RDZV_CONF") && node == 0) variables["PET_RDZV_CONF"] = "is_host=1";
    }

    os::Environment step_variables(int step) const {
        Strings names;
        for (const Seat& seat : seats_) names.push_back(allocation_.nodes[static_cast<size_t>(seat.node)].name);
        const std::string tasks = std::to_string(std::accumulate(counts_.begin(), counts_.end(), 0));
        const std::string nodes = std::to_string(seats_.size());
        os::Environment variables{{"SLURM_STEP_ID", std::to_string(step)},
                                  {"SLURM_STEPID", std::to_string(step)},
                                  {"SLURM_NTASKS", tasks},
                                  {"SLURM_NPROCS", tasks},
                                  {"SLURM_STEP_NUM_TASKS", tasks},
                                  {"SLURM_NNODES", nodes},
                                  {"SLURM_STEP_NUM_NODES", nodes},
                                  {"SLURM_STEP_NODELIST", compress_host_list(names)},
                                  {"SLURM_TASKS_PER_NODE", format_counts(counts_)},
                                  {"SLURM_STEP_TASKS_PER_NODE", format_counts(counts_)}};
        if (const auto cpus = own_cpus_per_task()) variables["SLURM_CPUS_PER_TASK"] = std::to_string(*cpus);
        if (const auto each = options_.value("ntasks-per-node")) variables["SLURM_NTASKS_PER_NODE"] = *each;
        return variables;
    }

    Arguments options_;
    const os::Environment& environment_;
    const Allocation& allocation_;
    const StepLedger& ledger_;
    std::vector<int> candidates_;
    std::vector<int> counts_;  // of tasks, for each node that the step is to have
    std::vector<Seat> seats_;
};

}  // namespace

std::vector<PlannedTask> plan_step(const Arguments& options, const os::Environment& environment,
                                   const Allocation& allocation, const StepLedger& ledger) {
    return StepPlanner(options, environment, allocation, ledger).plan();
}

}  // namespace berth::slurm
