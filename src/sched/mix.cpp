// The first term of the waste is the fragmentation measure of Weng et al., "Beware of Fragmentation", USENIX ATC
// 2023. The others see cards that will be stranded for lack of CPUs or memory, and models that are scarce.
#include "sched/mix.h"

#include <cmath>
#include <tuple>

#include "sched/offer.h"

namespace berth::sched {
namespace {

constexpr double stranding_weight = 0.5;  // it is a forecast, where fragmentation is a fact
constexpr double scarcity_weight = 4;     // a job that finds its model gone is lost whole
constexpr double covered = 0.995;         // of the mix, commonest kinds first
constexpr size_t most_needs = 128;

// Each refresh makes every ranking start afresh, so they grow rarer as the mix settles.
constexpr double growth_until_refresh = 1.5;

// Old jobs fade, and no one batch drowns the rest.
constexpr double jobs_remembered = 30'000;
constexpr size_t most_kinds_remembered = 1024;
constexpr int64_t most_counted_of_a_batch = 1000;

Card card_of_kind(const std::pair<std::string, Bytes>& kind) {
    return {.model = kind.first, .vram = kind.second};
}

// Nothing if the request cannot use such a card.
std::optional<Share> share_on(const Card& card, const Request& request) {
    if (card_objection(card, request) || request.vram > card.vram) return std::nullopt;
    return std::max(request.gpus, share_of(card, request.vram));
}

}  // namespace

void Mix::note(const Request& request, int64_t jobs) {
    const auto count = static_cast<double>(std::min(jobs, most_counted_of_a_batch));
    seen_[{.gpus = request.gpus,
           .vram = request.vram,
           .gpu_models = request.gpu_models,
           .millicpus = request.millicpus,
           .mem = request.mem}] += count;
    jobs_ += count;
    if (jobs_ < jobs_remembered && seen_.size() <= most_kinds_remembered) return;
    for (auto& [kind, weight] : seen_) weight /= 2;
    std::erase_if(seen_, [](const auto& entry) { return entry.second < 1; });
    jobs_ /= 2;
    jobs_at_refresh_ /= 2;
}

std::vector<Mix::Need> Mix::needs_on(const Card& card) const {
    std::map<std::tuple<Share, Millicpus, Bytes>, double> weights;
    double total = 0;
    for (const auto& [request, count] : seen_) {
        const auto share = share_on(card, request);
        if (!share) continue;
        // A job of many cards is rare, but turning one away costs more.
        const double weight = count * std::sqrt(std::max(1.0, share_as_cards(*share)));
        weights[{*share, request.millicpus, request.mem}] += weight;
        total += weight;
    }
    std::vector<Need> needs;
    for (const auto& [need, weight] : weights) {
        needs.push_back({std::get<0>(need), std::get<1>(need), std::get<2>(need), weight / total});
    }
    std::ranges::stable_sort(needs, std::greater(), &Need::weight);
    size_t kept = 0;
    for (double sum = 0; kept < std::min(needs.size(), most_needs) && sum < covered; ++kept) sum += needs[kept].weight;
    needs.resize(kept);
    std::ranges::stable_sort(needs, {}, &Need::share);
    return needs;
}

// A kind's price is the part of it that choosy jobs will have asked for by the time that the fleet is full.
void Mix::set_prices(const std::map<CardKind, double>& cards) {
    std::map<std::vector<CardKind>, double> demand_by_choice;
    double all_cards = 0;
    double all_demand = 0;
    double millicpus = 0;
    double mem = 0;
    for (const auto& [kind, count] : cards) all_cards += count;
    for (const auto& [request, count] : seen_) {
        std::vector<CardKind> choice;
        Share share = 0;
        for (const auto& [kind, unused] : cards) {
            const auto there = share_on(card_of_kind(kind), request);
            if (there) choice.push_back(kind);
            share = there.value_or(share);
        }
        all_demand += count * share_as_cards(share);
        millicpus += count * static_cast<double>(request.millicpus);
        mem += count * static_cast<double>(request.mem);
        if (!choice.empty() && choice.size() < cards.size()) demand_by_choice[choice] += count * share_as_cards(share);
    }
    if (all_demand == 0) return;
    millicpus_per_card_ = millicpus / all_demand;
    mem_per_card_ = mem / all_demand;

    // Demand that has a choice flows, a little at a time, to the kind that is under the least pressure.
    constexpr int steps = 50;
    std::map<CardKind, double> pressure;
    for (int step = 0; step < steps; ++step) {
        for (const auto& [choice, demand] : demand_by_choice) {
            const CardKind& kind =
                *std::ranges::min_element(choice, {}, [&](const CardKind& k) { return pressure[k]; });
            pressure[kind] += demand / steps / all_demand * all_cards / cards.at(kind);
        }
    }
    for (auto& [kind, outlook] : outlooks_) outlook.price = scarcity_weight * std::min(1.0, pressure[kind]);
}

bool Mix::refresh(const Fleet& fleet) {
    if (!is_stale_ && jobs_ <= jobs_at_refresh_ * growth_until_refresh) return false;
    is_stale_ = false;
    jobs_at_refresh_ = jobs_;
    std::map<CardKind, double> cards;
    for (const auto& [id, node] : fleet.nodes()) {
        for (const Card& card : node.spec.cards) cards[{card.model, card.vram}] += 1;
    }
    outlooks_.clear();
    for (const auto& [kind, count] : cards) outlooks_[kind].needs = needs_on(card_of_kind(kind));
    set_prices(cards);
    return true;
}

double Mix::waste(const WorkerSpec& spec, const Load& load) const {
    if (spec.cards.empty()) return 0;
    // A worker with mixed cards is judged by its first.
    const auto outlook = outlooks_.find({spec.cards.front().model, spec.cards.front().vram});
    if (outlook == outlooks_.end()) return 0;
    const auto room_in_pieces_of = [&](Share share) {
        Share room = 0;
        for (const CardLoad& card : load.cards) {
            if (whole_card - card.jobs >= std::min(share, whole_card)) room += whole_card - card.jobs;
        }
        return room >= share ? room : 0;
    };
    const Share free = room_in_pieces_of(1);
    const Millicpus free_millicpus = spec.millicpus - load.millicpus;
    const Bytes free_mem = spec.mem - load.mem;

    double fragments = 0;
    Share share = 0;
    Share usable = 0;  // a job that needs no GPU uses none
    for (const Need& need : outlook->second.needs) {
        if (need.share != share) usable = room_in_pieces_of(share = need.share);
        const bool fits = need.millicpus <= free_millicpus && need.mem <= free_mem;
        fragments += need.weight * static_cast<double>(fits ? free - usable : free);
    }
    const double free_cards = share_as_cards(free);
    double fed = free_cards;
    if (millicpus_per_card_ > 0) fed = std::min(fed, static_cast<double>(free_millicpus) / millicpus_per_card_);
    if (mem_per_card_ > 0) fed = std::min(fed, static_cast<double>(free_mem) / mem_per_card_);
    return fragments / whole_card + stranding_weight * (free_cards - fed) - outlook->second.price * free_cards;
}

}  // namespace berth::sched
