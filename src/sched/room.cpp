#include "sched/room.h"

#include <tuple>

namespace berth::sched {
namespace {

using Launches = std::vector<LaunchId>;
using Tenants = std::vector<const Tenant*>;

// Trying every smaller set is exponential, so it stops here and the greedy answer stands.
constexpr int most_sets_tried = 20'000;

// Adds from `order` to `gone` until the job fits, then puts back each one that it can do without.
std::optional<Launches> clear_in_order(const Node& node, const Ask& ask, const Tenants& order) {
    Launches gone;
    for (auto next = order.begin(); !place_after(node, ask, gone); ++next) {
        if (next == order.end()) return std::nullopt;
        gone.push_back((*next)->launch);
    }
    for (auto i = std::ssize(gone); i-- > 0;) {
        Launches fewer = gone;
        fewer.erase(fewer.begin() + i);
        if (place_after(node, ask, fewer)) gone = std::move(fewer);
    }
    return gone;
}

Hold hold_after(const Node& node, const Ask& ask, Launches gone) {
    return {.job = ask.job,
            .priority = ask.request().priority,
            .claim = place_after(node, ask, gone).value(),
            .in_the_way = std::move(gone)};
}

// Looks for `more` of `candidates` that, with `chosen`, make room.
class SetSearch {
public:
    SetSearch(const Node& node, const Ask& ask) : node_(node), ask_(ask) {}

    bool find(std::span<const Tenant* const> candidates, size_t more, Tenants& chosen) {
        if (more == 0) {
            --budget_;
            Launches gone;
            for (const Tenant* tenant : chosen) gone.push_back(tenant->launch);
            return place_after(node_, ask_, gone).has_value();
        }
        for (size_t i = 0; i + more <= candidates.size() && budget_ > 0; ++i) {
            chosen.push_back(candidates[i]);
            if (find(candidates.subspan(i + 1), more - 1, chosen)) return true;
            chosen.pop_back();
        }
        return false;
    }

private:
    const Node& node_;
    const Ask& ask_;
    int budget_ = most_sets_tried;
};

// Orders worth trying greedily: as given, by CPUs, and one card at a time with its largest jobs first.
std::vector<Tenants> greedy_orders(const Node& node, const Tenants& candidates) {
    std::vector<Tenants> orders(node.spec.cards.size() + 2, candidates);
    std::ranges::stable_sort(orders[1], std::greater(), [](const Tenant* t) { return t->claim.millicpus; });
    for (size_t card = 0; card < node.spec.cards.size(); ++card) {
        std::ranges::stable_sort(orders[card + 2], std::greater(), [&](const Tenant* t) { return t->footprint[card]; });
    }
    return orders;
}

}  // namespace

std::optional<Hold> plan_waiting(const Node& node, const Ask& ask) {
    Tenants order;
    for (const Tenant& tenant : node.tenants) order.push_back(&tenant);
    std::ranges::stable_sort(order, {}, [](const Tenant* tenant) { return tenant->ends_by.value_or(Time::max()); });
    auto gone = clear_in_order(node, ask, order);
    if (!gone) return std::nullopt;
    Time start = ask.now;
    for (const LaunchId launch : *gone) start = std::max(start, node.tenant(launch)->ends_by.value_or(Time::max()));
    Hold hold = hold_after(node, ask, std::move(*gone));
    if (start != Time::max()) hold.expected_start = start;
    return hold;
}

std::optional<Hold> plan_preemption(const Node& node, const Ask& ask) {
    Tenants stopping;
    Tenants candidates;
    for (const Tenant& tenant : node.tenants) {
        if (tenant.stopping) {
            stopping.push_back(&tenant);
        } else if (tenant.preemptible && tenant.priority < ask.request().priority) {
            candidates.push_back(&tenant);
        }
    }
    // Among equally few victims: the lowest priority, then the least work lost.
    std::ranges::reverse(candidates);
    std::ranges::stable_sort(candidates, {}, &Tenant::priority);

    std::optional<Hold> best;
    const auto consider = [&](Tenants order) {
        order.insert(order.begin(), stopping.begin(), stopping.end());
        auto gone = clear_in_order(node, ask, order);
        if (!gone) return;
        Hold hold = hold_after(node, ask, std::move(*gone));
        hold.preempts = true;
        if (!best || victims_of(node, hold).size() < victims_of(node, *best).size()) best = std::move(hold);
    };
    for (Tenants& order : greedy_orders(node, candidates)) {
        consider(std::move(order));
        if (!best || victims_of(node, *best).empty()) return best;
    }
    SetSearch search(node, ask);
    for (size_t size = 1; size < victims_of(node, best.value()).size(); ++size) {
        if (Tenants chosen = stopping; search.find(candidates, size, chosen)) {
            consider({chosen.begin() + std::ssize(stopping), chosen.end()});
        }
    }
    return best;
}

std::vector<LaunchId> victims_of(const Node& node, const Hold& hold) {
    Launches victims = hold.in_the_way;
    std::erase_if(victims, [&](LaunchId launch) { return node.tenant(launch)->stopping; });
    return victims;
}

}  // namespace berth::sched
