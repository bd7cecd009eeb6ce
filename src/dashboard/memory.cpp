#include "dashboard/memory.h"

#include "base/json_mapping.h"

BERTH_JSON(std::vector<berth::dashboard::MemorySample>);

namespace berth::dashboard {
namespace {

constexpr int64_t most_samples = 600;
constexpr size_t most_ended_jobs = 1000;

}  // namespace

void MemoryLog::Series::add(MemorySample sample) {
    seen_at = sample.at;
    if (!samples.empty() && samples.back().used_bytes == sample.used_bytes) return;
    if (!samples.empty() && sample.at - samples.back().at < resolution) {
        samples.back().used_bytes = std::max(samples.back().used_bytes, sample.used_bytes);
    } else {
        samples.push_back(sample);
    }
    if (std::ssize(samples) > most_samples) coarsen();
}

// Samples that are merged keep the larger use, so no peak is lost.
void MemoryLog::Series::coarsen() {
    resolution = std::max(2 * resolution, (seen_at - samples.front().at) / (most_samples / 2));
    std::vector<MemorySample> merged;
    for (const MemorySample& sample : samples) {
        if (merged.empty() || sample.at - merged.back().at >= resolution) merged.push_back(sample);
        merged.back().used_bytes = std::max(merged.back().used_bytes, sample.used_bytes);
    }
    samples = std::move(merged);
}

void MemoryLog::take(const std::vector<api::CardView>& cards, Time now) {
    std::map<JobId, Bytes> used;
    for (const api::CardView& card : cards) {
        for (const api::CardJob& job : card.jobs) {
            if (job.used_bytes) used[job.id] += *job.used_bytes;
        }
    }
    for (const auto& [job, bytes] : used) series_[job].add({now, bytes});
    while (series_.size() > used.size() + most_ended_jobs) {
        series_.erase(std::ranges::min_element(series_, {}, [](const auto& entry) { return entry.second.seen_at; }));
    }
}

std::vector<MemorySample> MemoryLog::samples_of(JobId job) const {
    const auto found = series_.find(job);
    return found == series_.end() ? std::vector<MemorySample>() : found->second.samples;
}

}  // namespace berth::dashboard
