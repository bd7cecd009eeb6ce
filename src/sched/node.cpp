#include "sched/node.h"

namespace berth::sched {

std::optional<Bytes> measured_use(const CardReading* reading, LaunchId launch) {
    if (reading == nullptr) return std::nullopt;
    const auto use = std::ranges::find(reading->jobs, launch, &MeasuredUse::launch);
    return use == reading->jobs.end() ? std::nullopt : std::optional(use->vram);
}

RunningAttempt make_attempt(LaunchId launch, int rank, JobId batch, const Request& request, Claim claim,
                            Time started_at) {
    RunningAttempt attempt{.launch = launch,
                           .rank = rank,
                           .nodes = request.node_count(),
                           .batch = batch,
                           .claim = std::move(claim),
                           .user = request.user,
                           .project = request.project,
                           .probe = request.probe,
                           .priority = request.priority,
                           .preemptible = request.preemptible,
                           .is_service = request.is_service,
                           .started_at = started_at};
    if (request.time) attempt.ends_by = started_at + *request.time + request.grace;
    return attempt;
}

Share share_of(const Card& card, Bytes bytes) {
    if (bytes <= 0) return 0;
    if (bytes > card.vram) return whole_card + 1;
    return std::max<Share>(1, scale(bytes, whole_card, card.vram));
}

void Node::recount() {
    load = empty_load();
    load.jobs = static_cast<int>(attempts.size());
    for (RunningAttempt& each : attempts) {
        load.millicpus += each.claim.millicpus;
        load.mem += each.claim.machine_memory();
        load.launch_bytes += each.claim.launch_bytes;
        each.footprint.assign(spec.cards.size(), 0);
        for (const CardClaim& claim : each.claim.cards) {
            if (const auto position = position_of(claim)) each.footprint[*position] = claim.share;
        }
    }
    for (size_t position = 0; position < spec.cards.size(); ++position) {
        const Card& card = spec.cards[position];
        const CardReading* reading = reading_of(card);
        CardLoad& taken = load.cards[position];
        Share unmeasured_claims = 0;
        for (RunningAttempt& each : attempts) {
            Share& footprint = each.footprint[position];
            const auto used = measured_use(reading, each.launch);
            if (!used) {
                unmeasured_claims += footprint;
            } else if (footprint > 0) {
                footprint = std::max(footprint, share_of(card, *used));
            } else if (*used >= least_stray_use) {
                taken.foreign += share_of(card, *used);
            }
            taken.jobs += footprint;
        }
        if (reading == nullptr) continue;
        // Memory with no visible owner may be that of the jobs that could not be measured.
        const Share unexplained = std::max<Share>(0, share_of(card, reading->unattributed) - unmeasured_claims);
        taken.foreign += share_of(card, reading->foreign) + unexplained;
        taken.desktop = share_of(card, reading->desktop) + (reading->has_display ? unexplained : 0);
        taken.has_outsiders = std::ranges::any_of(reading->processes, &ForeignProcess::computes);
    }
}

Load Node::empty_load() const {
    return {.cards = std::vector<CardLoad>(spec.cards.size())};
}

Load Node::foreign_load() const {
    Load result{.cards = load.cards};
    for (CardLoad& card : result.cards) card.jobs = 0;
    return result;
}

Load Node::load_without(std::span<const LaunchId> gone) const {
    Load result = load;
    if (gone.empty()) return result;
    std::vector<LaunchId> sorted(gone.begin(), gone.end());
    std::ranges::sort(sorted);
    for (const RunningAttempt& each : attempts) {
        if (!std::ranges::binary_search(sorted, each.launch)) continue;
        --result.jobs;
        result.millicpus -= each.claim.millicpus;
        result.mem -= each.claim.machine_memory();
        result.launch_bytes -= each.claim.launch_bytes;
        for (size_t i = 0; i < result.cards.size(); ++i) result.cards[i].jobs -= each.footprint[i];
    }
    return result;
}

void Node::add_claim(Load& to, const Claim& claim) const {
    ++to.jobs;
    to.millicpus += claim.millicpus;
    to.mem += claim.machine_memory();
    to.launch_bytes += claim.launch_bytes;
    for (const CardClaim& card : claim.cards) {
        if (const auto position = position_of(card)) to.cards[*position].jobs += card.share;
    }
}

const CardReading* Node::reading_of(const Card& card) const {
    const auto reading = std::ranges::find(readings, card.uuid, &CardReading::uuid);
    return reading == readings.end() ? nullptr : &*reading;
}

const RunningAttempt* Node::attempt(LaunchId launch) const {
    const auto found = std::ranges::find(attempts, launch, &RunningAttempt::launch);
    return found == attempts.end() ? nullptr : &*found;
}

std::optional<size_t> Node::position_of(const CardClaim& claim) const {
    // A card is nearly always at its index, and a search for each would cost the square of their number.
    const auto index = static_cast<size_t>(claim.index);
    if (index < spec.cards.size() && spec.cards[index].uuid == claim.uuid) return index;
    const auto card = std::ranges::find(spec.cards, claim.uuid, &Card::uuid);
    if (card == spec.cards.end()) return std::nullopt;
    return card - spec.cards.begin();
}

}  // namespace berth::sched
