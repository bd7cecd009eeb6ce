#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "config/config.h"
#include "gpu/nvml.h"

namespace berth::gpu {

struct Survey {
    std::vector<Card> cards;
    std::vector<CardReading> readings;
    bool operator==(const Survey&) const = default;
};

// A worker's cards, declared or detected, and narrowed by `devices` and by an inherited mask.
class Inventory {
public:
    // With `granted`, a machine without a driver has one such card for each entry of its mask.
    Inventory(const WorkerSettings& settings, const std::optional<std::string>& mask,
              const std::optional<DeclaredCard>& granted = {});

    // Memory belongs to the job whose keeper is an ancestor of its process. It may block.
    Survey survey(const std::map<int, LaunchId>& launches_by_keeper);

    bool is_measured() const { return nvml_ != nullptr && !offered_.empty(); }
    const Strings& notes() const { return notes_; }

private:
    void declare(const std::vector<DeclaredCard>& cards);
    void narrow(const std::vector<int>& indices, const std::string& cause);

    std::unique_ptr<Nvml> nvml_;
    std::vector<Sample> samples_;
    std::vector<int> offered_;
    Strings notes_;
};

}  // namespace berth::gpu
