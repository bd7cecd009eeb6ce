#include "sched/room.h"

#include <numeric>
#include <tuple>

namespace berth::sched {
namespace {

using Launches = std::vector<LaunchId>;
using Attempts = std::vector<const RunningAttempt*>;

// Trying every smaller set is exponential, so it stops here and the greedy answer stands.
constexpr int most_sets_tried = 20'000;

// Takes out of gone[first, last) all that the job can do without, the later ones first. Halving keeps that quick among
// thousands of jobs.
void put_back(const Node& node, const Ask& ask, Launches& gone, ptrdiff_t first, ptrdiff_t last) {
    Launches fewer = gone;
    fewer.erase(fewer.begin() + first, fewer.begin() + last);
    if (place_after(node, ask, fewer)) {
        gone = std::move(fewer);
    } else if (last - first > 1) {
        put_back(node, ask, gone, std::midpoint(first, last), last);
        put_back(node, ask, gone, first, std::midpoint(first, last));
    }
}

// Which of `order` have to end for the job to fit, sparing the later ones where it can.
std::optional<Launches> clear_in_order(const Node& node, const Ask& ask, const Attempts& order) {
    Launches gone;
    for (const RunningAttempt* attempt : order) gone.push_back(attempt->launch);
    if (!place_after(node, ask, gone)) return std::nullopt;
    put_back(node, ask, gone, 0, std::ssize(gone));
    return gone;
}

Reservation reservation_after(const Node& node, const Ask& ask, Launches gone) {
    return {.job = ask.job,
            .priority = ask.request().priority,
            .claim = place_after(node, ask, gone).value(),
            .in_the_way = std::move(gone)};
}

// Looks for `more` of `candidates` that, with `chosen`, make room.
class SetSearch {
public:
    SetSearch(const Node& node, const Ask& ask) : node_(node), ask_(ask) {}

    bool find(std::span<const RunningAttempt* const> candidates, size_t more, Attempts& chosen) {
        if (more == 0) {
            --budget_;
            Launches gone;
            for (const RunningAttempt* attempt : chosen) gone.push_back(attempt->launch);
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
std::vector<Attempts> greedy_orders(const Node& node, const Attempts& candidates) {
    std::vector<Attempts> orders(node.spec.cards.size() + 2, candidates);
    std::ranges::stable_sort(orders[1], std::greater(), [](const RunningAttempt* t) { return t->claim.millicpus; });
    for (size_t card = 0; card < node.spec.cards.size(); ++card) {
        std::ranges::stable_sort(orders[card + 2], std::greater(),
                                 [&](const RunningAttempt* t) { return t->footprint[card]; });
    }
    return orders;
}

}  // namespace

std::optional<Reservation> plan_waiting(const Node& node, const Ask& ask) {
    Attempts order;
    // A service ends only after its clients, which the reservation would keep from starting.
    for (const RunningAttempt& attempt : node.attempts) {
        if (!attempt.is_service || attempt.stopping) order.push_back(&attempt);
    }
    std::ranges::stable_sort(order, {},
                             [](const RunningAttempt* attempt) { return attempt->ends_by.value_or(Time::max()); });
    auto gone = clear_in_order(node, ask, order);
    if (!gone) return std::nullopt;
    Time start = ask.now;
    for (const LaunchId launch : *gone) start = std::max(start, node.attempt(launch)->ends_by.value_or(Time::max()));
    Reservation reservation = reservation_after(node, ask, std::move(*gone));
    if (start != Time::max()) reservation.expected_start = start;
    return reservation;
}

std::optional<Reservation> plan_preemption(const Node& node, const Ask& ask) {
    Attempts stopping;
    Attempts candidates;
    for (const RunningAttempt& attempt : node.attempts) {
        if (attempt.stopping) {
            stopping.push_back(&attempt);
        } else if (attempt.preemptible && attempt.priority < ask.request().priority &&
                   attempt.launch.job != ask.shape.service) {
            candidates.push_back(&attempt);
        }
    }
    // A job keeps to the victims that it already waits for, since later ones have more of their grace ahead.
    if (const auto own = std::ranges::find(node.reservations, ask.job, &Reservation::job);
        own != node.reservations.end())
        std::ranges::stable_partition(
            stopping, [&](const RunningAttempt* attempt) { return contains(own->in_the_way, attempt->launch); });
    // Among equally few victims: the lowest priority, then the least work lost.
    std::ranges::reverse(candidates);
    std::ranges::stable_sort(candidates, {}, &RunningAttempt::priority);

    std::optional<Reservation> best;
    const auto consider = [&](Attempts order) {
        order.insert(order.begin(), stopping.begin(), stopping.end());
        auto gone = clear_in_order(node, ask, order);
        if (!gone) return;
        Reservation reservation = reservation_after(node, ask, std::move(*gone));
        reservation.preempts = true;
        if (!best || victims_of(node, reservation).size() < victims_of(node, *best).size())
            best = std::move(reservation);
    };
    for (Attempts& order : greedy_orders(node, candidates)) {
        consider(std::move(order));
        if (!best || victims_of(node, *best).empty()) return best;
    }
    SetSearch search(node, ask);
    for (size_t size = 1; size < victims_of(node, best.value()).size(); ++size) {
        if (Attempts chosen = stopping; search.find(candidates, size, chosen)) {
            consider({chosen.begin() + std::ssize(stopping), chosen.end()});
        }
    }
    return best;
}

std::optional<Reservation> plan_as_before(const Node& node, const Ask& ask) {
    Node when_drawn = node;
    auto& reservations = when_drawn.reservations;
    const auto own = std::ranges::find(reservations, ask.job, &Reservation::job);
    Reservation kept = *own;
    // Later ones of its own priority were drawn around it.
    const auto is_no_higher = [&](const Reservation& other) { return other.priority <= kept.priority; };
    reservations.erase(std::remove_if(own, reservations.end(), is_no_higher), reservations.end());
    auto claim = place_after(when_drawn, ask, kept.in_the_way);
    if (!claim) return std::nullopt;
    kept.claim = std::move(*claim);
    return kept;
}

std::vector<LaunchId> victims_of(const Node& node, const Reservation& reservation) {
    Launches victims = reservation.in_the_way;
    std::erase_if(victims, [&](LaunchId launch) { return node.attempt(launch)->stopping; });
    return victims;
}

}  // namespace berth::sched
