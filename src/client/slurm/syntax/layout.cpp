#include "client/slurm/syntax/layout.h"

#include "client/slurm/syntax/host_list.h"
#include "client/slurm/syntax/values.h"

namespace berth::slurm {
namespace {

constexpr int largest_amount = 1'000'000;

int product(int one, int other) {
    if (int64_t{one} * other > largest_amount)
        fail(Fault::too_large, "the job asks for over {} tasks, CPUs or GPUs", largest_amount);
    return one * other;
}

Cards parse_gres(std::string_view text) {
    Cards cards;
    for (std::string_view item : split(text, ",")) {
        if (item.starts_with("gres:") || item.starts_with("gres/")) item.remove_prefix(5);
        const std::string name = lower(item.substr(0, item.find(':')));
        if (name == "none") continue;
        if ((name != "gpu" && name != "mps") || cards.count + cards.percent > 0) {
            fail(Fault::refused,
                 "Invalid generic resource (gres) specification: berth takes one gpu:N or mps:PERCENT, not '{}'", text);
        }
        cards = parse_cards(item.substr(std::min(name.size() + 1, item.size())));
        if (name == "mps") cards.percent = std::exchange(cards.count, 0);
        if (cards.percent > 100) fail(Fault::refused, "--gres: mps takes a percentage of one card, up to 100");
    }
    return cards;
}

int tasks_of(const Arguments& options, int nodes) {
    if (const auto tasks = count_of(options, "ntasks")) return *tasks;
    if (const auto each = count_of(options, "ntasks-per-node")) return product(*each, nodes);
    if (const auto each = count_of(options, "ntasks-per-gpu")) {
        const int cards = cards_of(options, nodes, 1).value_or(Cards{}).count;
        if (cards > 0) return product(*each, product(cards, nodes));
    }
    const int for_each = options.parsed("gpus-per-task", parse_cards).value_or(Cards{}).count;
    const int in_all = options.parsed("gpus", parse_cards).value_or(Cards{}).count;
    return for_each > 0 && in_all > 0 ? std::max(1, in_all / for_each) : 0;
}

}  // namespace

Cards parse_cards(std::string_view text) {
    const size_t colon = text.rfind(':');
    const std::string_view last = text.substr(colon + 1);
    if (colon == std::string_view::npos && !to_integer(last)) return {.count = 1, .model = std::string(text)};
    return {.count = static_cast<int>(parse_integer(last, 0, largest_amount)),
            .model = std::string(text.substr(0, colon == std::string_view::npos ? 0 : colon))};
}

std::optional<Cards> cards_of(const Arguments& options, int nodes, int tasks_on_a_node) {
    const auto gres = options.parsed("gres", parse_gres);
    const auto for_each_node = options.parsed("gpus-per-node", parse_cards);
    auto in_all = options.parsed("gpus", parse_cards);
    auto for_each_task = options.parsed("gpus-per-task", parse_cards);
    if (in_all) in_all->count = divide_rounding_up(in_all->count, nodes);
    if (for_each_task) for_each_task->count = product(for_each_task->count, tasks_on_a_node);
    std::optional<Cards> most;
    for (const auto& cards : {gres, for_each_node, in_all, for_each_task}) {
        if (!cards) continue;
        const std::string model = most && !most->model.empty() ? most->model : cards->model;
        if (!most || cards->count > most->count) most = cards;
        most->model = model;
    }
    if (const auto each = count_of(options, "ntasks-per-gpu"); each && !most && options.has("ntasks"))
        most = Cards{.count = divide_rounding_up(tasks_on_a_node, *each)};
    return most;
}

std::optional<int> nodes_of(const Arguments& options) {
    if (const auto range = options.value("nodes"))
        return count_of({{{"nodes", {range->substr(0, range->find('-'))}}}}, "nodes");
    const Strings named = expand_host_list(options.value("nodelist").value_or(""));
    return named.empty() ? std::nullopt : std::optional(static_cast<int>(named.size()));
}

std::vector<int> spread(int tasks, int nodes) {
    std::vector<int> counts(static_cast<size_t>(nodes), tasks / nodes);
    std::fill_n(counts.begin(), tasks % nodes, tasks / nodes + 1);
    return counts;
}

int Layout::tasks_on_a_node() const {
    return divide_rounding_up(tasks, nodes);
}

Layout layout_of(const Arguments& options) {
    Layout layout{.nodes = nodes_of(options).value_or(0)};
    const int tasks = tasks_of(options, std::max(1, layout.nodes));
    const auto at_most_on_a_node = count_of(options, "ntasks-per-node");
    if (layout.nodes == 0) layout.nodes = at_most_on_a_node ? divide_rounding_up(tasks, *at_most_on_a_node) : 1;
    layout.counts_tasks = tasks > 0;
    layout.tasks = layout.counts_tasks ? tasks : layout.nodes;
    layout.nodes = std::min(layout.nodes, layout.tasks);
    const int tasks_on_a_node = layout.tasks_on_a_node();
    layout.cards = cards_of(options, layout.nodes, tasks_on_a_node).value_or(Cards{});
    const int cards = layout.cards.percent > 0 ? 1 : layout.cards.count;
    layout.cpus = std::max(
        {product(options.has("overcommit") ? 1 : tasks_on_a_node, count_of(options, "cpus-per-task").value_or(1)),
         product(cards, count_of(options, "cpus-per-gpu").value_or(0)), count_of(options, "mincpus").value_or(1)});
    const auto memory = [&](const char* name) { return options.parsed(name, parse_memory).value_or(0); };
    layout.mem =
        std::max({memory("mem"), scale(memory("mem-per-cpu"), layout.cpus, 1), scale(memory("mem-per-gpu"), cards, 1)});
    return layout;
}

}  // namespace berth::slurm
