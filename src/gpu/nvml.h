#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/worker.h"

namespace berth::gpu {

// One card as the driver shows it at a moment.
struct Sample {
    Card card;
    Bytes used = 0;
    std::map<int, std::optional<Bytes>> processes;  // by pid; no value where the driver gives none
};

// The NVIDIA driver, loaded at run time. Its calls can hang, so only the sampler process makes them.
class Nvml {
public:
    // Throws, saying why, if there is no working driver.
    Nvml();
    Nvml(const Nvml&) = delete;
    Nvml& operator=(const Nvml&) = delete;
    ~Nvml();

    // Every card and MIG slice, in PCI order. A card that stops answering stays in the list, as lost.
    std::vector<Sample> sample();

    // "550.54.15", or nothing if the driver does not say.
    const std::string& version() const;

private:
    struct Driver;
    std::unique_ptr<Driver> driver_;
};

}  // namespace berth::gpu
