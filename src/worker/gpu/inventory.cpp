#include "worker/gpu/inventory.h"

#include "model/card_mask.h"
#include "worker/gpu/mask.h"

namespace berth::gpu {
namespace {

constexpr Duration sampling_interval = 1s;

// While the driver fails or has no card to offer, the pause between tries doubles up to this.
constexpr Duration longest_pause = 16s;

// After this the last readings are too old to place a job by.
constexpr Duration time_to_answer = 3s;

// After this the sampler is replaced. A driver may just be slow to start, so each new one gets twice as long.
constexpr Duration first_patience = 15s;
constexpr Duration longest_patience = 5min;

std::vector<Card> cards_from(const std::vector<DeclaredCard>& declarations) {
    std::vector<Card> cards;
    for (const DeclaredCard& declared : declarations) {
        const std::string variable = declared.mask_variable == mask_variable ? "" : declared.mask_variable;
        for (int i = 0; i < declared.count; ++i) {
            const auto index = static_cast<int>(cards.size());
            cards.push_back({.index = index,
                             .uuid = fmt::format("declared-{}", index),
                             .model = declared.model,
                             .vram = declared.vram,
                             .cuda_name = std::to_string(std::ranges::count(cards, variable, &Card::mask_variable)),
                             .device_minor = variable.empty() ? std::optional(index) : std::nullopt,
                             .mask_variable = variable});
        }
    }
    return cards;
}

std::vector<Card> cards_on_trust(const DeclaredCard& granted, const std::optional<std::string>& mask) {
    const Strings entries = split(mask.value_or(""), ",");
    auto cards = cards_from({{granted.model, granted.vram, mask ? static_cast<int>(entries.size()) : granted.count}});
    for (size_t i = 0; i < entries.size(); ++i) {
        cards[i].cuda_name = entries[i];
        cards[i].index = static_cast<int>(to_integer(entries[i]).value_or(cards[i].index));
    }
    return cards;
}

void narrow(CardReport& report, const std::vector<int>& indices, const std::string& cause) {
    const auto before = std::ssize(report.cards);
    if (std::erase_if(report.cards, [&](const Card& card) { return !contains(indices, card.index); }) == 0) return;
    std::erase_if(report.readings, [&](const CardReading& reading) {
        return std::ranges::count(report.cards, reading.uuid, &Card::uuid) == 0;
    });
    report.notes.push_back(
        fmt::format("narrowed to {} of {} by {}", report.cards.size(), counted(before, "card"), cause));
}

}  // namespace

Inventory::Inventory(const WorkerSettings& settings, std::optional<std::string> mask,
                     std::optional<DeclaredCard> granted)
    : devices_(settings.devices), mask_(std::move(mask)), granted_(std::move(granted)), patience_(first_patience) {
    if (settings.cards.empty()) {
        pause_ = 0s;
    } else {
        latest_ = narrowed({.cards = cards_from(settings.cards)}, {"cards are declared in the config"});
    }
}

CardReport Inventory::look(const std::vector<RunningJob>& jobs) {
    activity_ = {};
    if (!pause_) return latest_;
    try {
        if (!sampler_) sampler_.emplace(patience_);
    } catch (const Error& error) {
        pause_ = sampling_interval;
        return unreadable(error.what());
    }
    if (auto survey = sampler_->survey(jobs, time_to_answer)) return take(std::move(*survey));
    pause_ = 0s;
    if (sampler_->has_died()) {
        sampler_.reset();
        patience_ = std::min(2 * patience_, longest_patience);
        pause_ = sampling_interval;
    }
    return unreadable("the NVIDIA driver does not answer");
}

CardReport Inventory::take(Survey survey) {
    patience_ = first_patience;
    const std::string failure = survey.failure;
    activity_ = survey.activity;
    awaits_a_driver_ = survey.has_no_driver && latest_.cards.empty();
    if (failure.empty()) latest_ = narrowed(std::move(survey), {});
    if (!latest_.cards.empty() && failure.empty()) {
        pause_ = sampling_interval;
        return latest_;
    }
    sampler_.reset();  // the driver shows new cards only to a process that starts afresh
    pause_ = std::clamp(2 * pause_.value(), sampling_interval, longest_pause);
    if (!latest_.cards.empty()) return unreadable(failure);
    if (!failure.empty()) latest_ = {.notes = Strings{failure}};
    if (!failure.empty() && granted_) {
        latest_.cards = cards_on_trust(*granted_, mask_);
        pause_.reset();
    }
    // A worker that was told to offer none of the machine's cards has no reason to look again.
    if (mask_ == "" || devices_ == std::vector<int>()) pause_.reset();
    return latest_;
}

CardReport Inventory::let_go() {
    activity_ = {};
    if (!pause_ || (latest_.cards.empty() && !sampler_)) return latest_;
    sampler_.reset();
    return unreadable(has_let_go_of_driver);
}

CardReport Inventory::narrowed(Survey survey, Strings notes) const {
    CardReport report{std::move(survey.cards), std::move(survey.readings), std::move(notes), survey.driver_version};
    if (mask_) narrow(report, cards_in_mask(*mask_, report.cards), fmt::format("{}={}", mask_variable, *mask_));
    if (devices_) narrow(report, *devices_, "`devices` in the config");
    return report;
}

CardReport Inventory::unreadable(std::string trouble) const {
    return {latest_.cards, {}, latest_.notes, latest_.driver_version, std::move(trouble)};
}

}  // namespace berth::gpu
