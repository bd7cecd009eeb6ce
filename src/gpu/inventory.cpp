#include "gpu/inventory.h"

#include "gpu/mask.h"
#include "os/processes.h"

namespace berth::gpu {
namespace {

std::optional<LaunchId> owner_of(os::Process process, const std::map<int, LaunchId>& launches_by_keeper) {
    while (process.parent > 0) {
        if (const auto owner = launches_by_keeper.find(process.parent); owner != launches_by_keeper.end()) {
            return owner->second;
        }
        process = os::find_process(process.parent).value_or(os::Process{});
    }
    return std::nullopt;
}

CardReading attribute(const Sample& sample, const std::map<int, LaunchId>& launches_by_keeper) {
    CardReading reading{.uuid = sample.card.uuid};
    std::map<LaunchId, Bytes> by_job;
    Bytes listed = 0;
    Bytes attributed = 0;
    for (const auto& [pid, used] : sample.processes) {
        const auto process = os::find_process(pid);
        const auto owner = process ? owner_of(*process, launches_by_keeper) : std::nullopt;
        if (!owner) reading.processes.push_back({pid, process ? process->name : "", used.value_or(0)});
        listed += used.value_or(0);
        if (!process || !used) continue;
        (owner ? by_job[*owner] : reading.foreign) += *used;
        attributed += *used;
    }
    for (const auto& [launch, used] : by_job) reading.jobs.push_back({launch, used});
    reading.unattributed = std::max(sample.used, listed) - attributed;
    std::ranges::stable_sort(reading.processes, std::greater(), &ForeignProcess::vram);
    return reading;
}

// Indices suit more programs than UUIDs, but CUDA's differ from ours once a card is sliced or missing.
void name_for_cuda(std::vector<Sample>& samples) {
    const bool indices_hold = std::ranges::none_of(
        samples, [](const Sample& each) { return each.card.mig || each.card.mode == CardMode::lost; });
    for (Sample& each : samples) each.card.cuda_name = indices_hold ? std::to_string(each.card.index) : each.card.uuid;
}

}  // namespace

Inventory::Inventory(const WorkerSettings& settings, const std::optional<std::string>& mask,
                     const std::optional<DeclaredCard>& granted) {
    if (!settings.cards.empty()) {
        declare(settings.cards);
        notes_.emplace_back("cards are declared in the config");
    } else {
        try {
            nvml_ = std::make_unique<Nvml>();
            samples_ = nvml_->sample();
        } catch (const Error& error) {
            notes_.emplace_back(error.what());
        }
    }
    const bool takes_mask_on_trust = granted && nvml_ == nullptr;
    if (takes_mask_on_trust) {
        const Strings entries = split(mask.value_or(""), ",");
        declare({{granted->model, granted->vram, mask ? static_cast<int>(entries.size()) : granted->count}});
        for (size_t i = 0; i < entries.size(); ++i) {
            Card& card = samples_[i].card;
            card.cuda_name = entries[i];
            card.index = static_cast<int>(to_integer(entries[i]).value_or(card.index));
        }
    }
    for (const Sample& sample : samples_) offered_.push_back(sample.card.index);
    if (mask && !takes_mask_on_trust) narrow(cards_in_mask(*mask, samples_), "CUDA_VISIBLE_DEVICES=" + *mask);
    if (settings.devices) narrow(*settings.devices, "`devices` in the config");
}

void Inventory::declare(const std::vector<DeclaredCard>& cards) {
    for (const DeclaredCard& declared : cards) {
        for (int i = 0; i < declared.count; ++i) {
            const auto index = static_cast<int>(samples_.size());
            samples_.push_back({Card{.index = index,
                                     .uuid = fmt::format("declared-{}", index),
                                     .model = declared.model,
                                     .vram = declared.vram,
                                     .cuda_name = std::to_string(index)}});
        }
    }
}

void Inventory::narrow(const std::vector<int>& indices, const std::string& cause) {
    const auto before = std::ssize(offered_);
    if (std::erase_if(offered_, [&](int index) { return !contains(indices, index); }) == 0) return;
    notes_.push_back(fmt::format("narrowed to {} of {} by {}", offered_.size(), counted(before, "card"), cause));
}

Survey Inventory::survey(const std::map<int, LaunchId>& launches_by_keeper) {
    if (is_measured()) {
        samples_ = nvml_->sample();
        name_for_cuda(samples_);
    }
    Survey survey;
    for (const Sample& sample : samples_) {
        if (!contains(offered_, sample.card.index)) continue;
        survey.cards.push_back(sample.card);
        if (is_measured()) survey.readings.push_back(attribute(sample, launches_by_keeper));
    }
    return survey;
}

}  // namespace berth::gpu
