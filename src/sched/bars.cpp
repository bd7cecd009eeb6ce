#include "sched/bars.h"

#include <algorithm>

namespace berth::sched {

bool has_failed_on(const Node& node, const Shape& shape) {
    return shape.failed_on && shape.failed_on->worker == node.spec.name;
}

bool has_failed_on(const Node& node, const Card& card, const Shape& shape) {
    return has_failed_on(node, shape) && contains(shape.failed_on.value().cards, card.uuid);
}

const RunningAttempt* trial_on(const Node& node, const std::string& uuid, const Suspicion& suspicion) {
    const auto trial = std::ranges::find_if(node.attempts, [&](const RunningAttempt& attempt) {
        return attempt.started_at >= suspicion.since && suspicion.holds_for(attempt.user) &&
               std::ranges::count(attempt.claim.cards, uuid, &CardClaim::uuid) > 0;
    });
    return !suspicion.on_trial || trial == node.attempts.end() ? nullptr : &*trial;
}

// A retry is not the job to try a card out, or it would be used up there.
std::optional<Reason> bar_on(const Node& node, const Card& card, const Shape& shape) {
    const bool has_failed_here = has_failed_on(node, card, shape);
    const auto found = node.suspicions.find(card.uuid);
    if (found != node.suspicions.end() && found->second.holds_for(shape.request.user)) {
        const Suspicion& suspicion = found->second;
        if (suspicion.on_trial && !shape.failed_on && trial_on(node, card.uuid, suspicion) == nullptr)
            return std::nullopt;
        return suspicion.health == CardHealth::unhealthy ? Reason::unhealthy : Reason::card_doubted;
    }
    const Avoided shunned = has_failed_on(node, shape) ? shape.failed_on.value().shunned : Avoided::nothing;
    const bool is_shunned = shunned == Avoided::worker || (shunned == Avoided::cards && has_failed_here);
    return is_shunned ? std::optional(Reason::card_doubted) : std::nullopt;
}

bool is_barred_from(const Node& node, const Claim& claim, const Shape& shape) {
    return std::ranges::any_of(claim.cards, [&](const CardClaim& card) {
        const auto position = node.position_of(card);
        return position && bar_on(node, node.spec.cards[*position], shape);
    });
}

Load with_bars(Load load, const Node& node, const Shape& shape) {
    for (size_t i = 0; i < load.cards.size(); ++i)
        load.cards[i].is_barred = bar_on(node, node.spec.cards[i], shape).has_value();
    return load;
}

Load without_failed_cards(Load load, const Node& node, const Shape& shape) {
    for (size_t i = 0; i < load.cards.size(); ++i) {
        const Card& card = node.spec.cards[i];
        const auto suspicion = node.suspicions.find(card.uuid);
        const bool fails_for_another =
            suspicion != node.suspicions.end() && !suspicion->second.holds_for(shape.request.user);
        if (fails_for_another || has_failed_on(node, card, shape)) load.cards[i].is_barred = true;
    }
    return load;
}

}  // namespace berth::sched
