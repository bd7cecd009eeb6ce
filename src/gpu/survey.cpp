#include "gpu/survey.h"

#include "os/job_processes.h"

namespace berth::gpu {
namespace {

std::optional<LaunchId> owner_of(const os::Process& process, const std::vector<RunningJob>& jobs,
                                 os::ProcessTable& table) {
    std::map<int, LaunchId> by_depth;
    for (const RunningJob& job : jobs) {
        if (const auto depth = os::ProcessesUnderKeeper(job.keeper_pid).depth_of(process, table))
            by_depth.emplace(*depth, job.launch);
    }
    return by_depth.empty() ? std::nullopt : std::optional(by_depth.begin()->second);
}

// What `docker run` starts is a child of the container daemon, so nothing shows whose it is.
bool may_be_a_jobs_container(const os::Process& process, const Card& card, const std::vector<RunningJob>& jobs) {
    const auto could_have_started_it = [&](const RunningJob& job) {
        return job.assigned_ticks <= process.start_ticks && contains(job.cards, card.uuid);
    };
    return std::ranges::any_of(jobs, could_have_started_it) && os::is_in_container(process.pid);
}

CardReading attribute(const Sample& sample, const std::vector<RunningJob>& jobs, os::ProcessTable& table) {
    CardReading reading{.uuid = sample.card.uuid};
    std::map<LaunchId, Bytes> by_job;
    Bytes listed = 0;
    Bytes attributed = 0;
    for (const auto& [pid, used] : sample.processes) {
        const auto& process = table.find(pid);
        const auto owner = process ? owner_of(*process, jobs, table) : std::nullopt;
        if (!owner) reading.processes.push_back({pid, process ? process->name : "", used.value_or(0)});
        listed += used.value_or(0);
        if (!process || !used || (!owner && may_be_a_jobs_container(*process, sample.card, jobs))) continue;
        (owner ? by_job[*owner] : reading.foreign) += *used;
        attributed += *used;
    }
    for (const auto& [launch, used] : by_job) reading.jobs.push_back({launch, used});
    reading.unattributed = std::max(sample.used, listed) - attributed;
    std::ranges::stable_sort(reading.processes, std::greater(), &ForeignProcess::vram);
    return reading;
}

// Indices suit more programs than UUIDs, but CUDA's differ from ours once a card is sliced or missing.
void name_for_cuda(std::vector<Card>& cards) {
    const bool indices_hold =
        std::ranges::none_of(cards, [](const Card& card) { return card.mig || card.mode == CardMode::lost; });
    for (Card& card : cards) card.cuda_name = indices_hold ? std::to_string(card.index) : card.uuid;
}

}  // namespace

Survey take_survey(Nvml& driver, const std::vector<RunningJob>& jobs) {
    Survey survey{.driver_version = driver.version()};
    os::ProcessTable table;
    for (const Sample& sample : driver.sample()) {
        survey.cards.push_back(sample.card);
        survey.readings.push_back(attribute(sample, jobs, table));
    }
    name_for_cuda(survey.cards);
    return survey;
}

}  // namespace berth::gpu
