#include "sched/prospects.h"

#include "sched/place.h"

namespace berth::sched {
namespace {

std::vector<LaunchId> jobs_that_could_give_way(const Node& node, const Request& request, Effort effort) {
    std::vector<LaunchId> gone;
    if (effort == Effort::none) return gone;
    for (const RunningAttempt& attempt : node.attempts) {
        const bool can_be_stopped = attempt.stopping || (attempt.preemptible && attempt.priority < request.priority);
        if (can_be_stopped || effort == Effort::preempt_or_reserve) gone.push_back(attempt.launch);
    }
    return gone;
}

// No claim on this worker is smaller. Each card of a claim can lose one unit to rounding.
Share least_claim_on(const Node& node, const Request& request) {
    if (node.spec.cards.empty() || !request.wants_cards()) return 0;
    const Card& largest = *std::ranges::max_element(node.spec.cards, {}, &Card::vram);
    const Share for_the_bytes = largest.vram == 0 ? 0 : scale(request.vram, whole_card, largest.vram);
    return std::max({request.gpus, for_the_bytes - std::ssize(node.spec.cards), Share{1}});
}

// In one case asking for more helps: a job that is too large for one group of cards may take them from several.
bool some_may_span_groups(const Node& node, const Crowd& crowd) {
    if (node.spec.gpus_per_group == 0 || crowd.has_one_shape()) return false;
    const auto largest = crowd.largest();
    return !largest || !fits_in_an_empty_group(node.spec, *largest);
}

bool has_prospects_on(const Scheduler& scheduler, const Node& node, const Ask& ask, Effort effort, bool across_groups) {
    if (node.state != WorkerState::online || assess(node, ask).fit == Fit::never) return false;
    if (scheduler.limit_on(ask, least_claim_on(node, ask.request()))) return false;
    const auto gone = jobs_that_could_give_way(node, ask.request(), effort);
    if (!across_groups) return place_after(node, ask, gone).has_value();
    WorkerSpec ungrouped = node.spec;
    ungrouped.gpus_per_group = 0;
    return place(ungrouped, load_after(node, ask, gone), ask.request(), Packing::pack).has_value();
}

}  // namespace

bool has_prospects(const Scheduler& scheduler, const Crowd& crowd, const Ask& ask, const Ranking& ranking,
                   Effort effort) {
    const Fleet& fleet = scheduler.fleet();
    const auto is_promising = [&](NodeId id) { return has_prospects_on(scheduler, fleet.at(id), ask, effort, false); };
    if (std::ranges::any_of(ranking.fitting(), is_promising, &Rank::node)) return true;
    if (effort != Effort::none && std::ranges::any_of(ranking.short_of_room(), is_promising)) return true;
    return crowd.may_take_several_cards() && std::ranges::any_of(fleet.nodes(), [&](const auto& entry) {
               return some_may_span_groups(entry.second, crowd) &&
                      has_prospects_on(scheduler, entry.second, ask, effort, true);
           });
}

}  // namespace berth::sched
