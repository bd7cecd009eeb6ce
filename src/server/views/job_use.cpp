#include "server/views/job_use.h"

#include <cmath>

namespace berth::views {
namespace {

// A worker samples its jobs at least twice as often.
constexpr Duration oldest_current_sample = 1min;
constexpr double fewest_seconds_for_a_suggestion = 3;

// A fifth more, and then up to a round figure.
std::string size_with_margin(Bytes peak) {
    const Bytes wanted = std::max(peak + peak / 5, 64 * mebibyte);
    const Bytes step = wanted > 4 * gibibyte ? gibibyte : wanted > gibibyte ? gibibyte / 2 : 64 * mebibyte;
    return format_size((wanted + step - 1) / step * step);
}

}  // namespace

std::vector<api::CardShare> shares_of(const Claim& claim) {
    std::vector<api::CardShare> shares;
    for (const CardClaim& card : claim.cards) shares.push_back({card.index, share_as_cards(card.share), card.vram});
    return shares;
}

JobUse current_sample(const core::State& state, const std::string& worker, LaunchId launch) {
    const auto meter = state.jobs.meters().find(launch);
    const bool is_current = meter != state.jobs.meters().end() && state.roster.is_connected(worker) &&
                            state.now() - meter->second.sampled_at <= oldest_current_sample;
    return is_current ? meter->second.latest : JobUse{};
}

api::UsageView usage_of(const core::State& state, const Job& job) {
    const Attempt& attempt = job.attempts.back();
    const UseSummary summary = attempt.part(0).use.value_or(UseSummary{});
    if (job.end)
        return {rounded(summary.gpu_utilization.value()), rounded(summary.cpus.value()), std::nullopt,
                summary.peak_mem};
    const JobUse latest = current_sample(state, attempt.part(0).worker, job.launch_of(attempt.part(0)));
    return {rounded(latest.gpu_utilization), rounded(latest.cpus), latest.mem, summary.peak_mem, latest.silent_for};
}

// A job that failed may have been on its way up.
Resources suggested_request(const Job& job) {
    const Attempt& attempt = job.attempts.back();
    if (attempt.size() > 1) return {};  // its ranks may differ
    if (job.state != JobState::succeeded || !attempt.part(0).use ||
        attempt.part(0).use->cpus.seconds < fewest_seconds_for_a_suggestion)
        return {};
    Resources suggested{
        {"cpus", fmt::format("{}", std::max(1.0, std::ceil(attempt.part(0).use->cpus.value().value() - 0.25)))}};
    if (attempt.part(0).use->peak_mem) suggested["mem"] = size_with_margin(*attempt.part(0).use->peak_mem);
    if (attempt.part(0).peak_vram && attempt.part(0).claim.cards.size() == 1) {
        const CardClaim& card = attempt.part(0).claim.cards.front();
        const std::string vram = size_with_margin(*attempt.part(0).peak_vram);
        const bool leaves_room =
            parse_size(vram) < scale(card.vram, whole_card, std::max<Share>(1, card.share)) * 9 / 10;
        suggested[leaves_room ? "vram" : "gpus"] = leaves_room ? vram : "1";
    }
    return suggested;
}

const Attempt& numbered_attempt(const Job& job, int64_t number) {
    if (number > std::ssize(job.attempts))
        fail(Fault::not_found, "job {} has had {}", job.id(), counted(std::ssize(job.attempts), "attempt"));
    return job.attempts[static_cast<size_t>(number) - 1];
}

api::Samples view_samples(const core::State& state, JobId id, std::optional<int64_t> attempt, int rank) {
    const Job job = state.jobs.with_latest_use(state.jobs.get(id));
    if (!attempt && job.attempts.empty()) return {};
    const int64_t number = attempt.value_or(std::ssize(job.attempts));
    const Attempt& chosen = numbered_attempt(job, number);
    if (rank >= chosen.size()) return {static_cast<int>(number)};
    const AttemptPart& part = chosen.part(rank);
    const LaunchId launch = job.launch_of(part);
    const UseSummary use = part.use.value_or(UseSummary{});
    const auto meter = state.jobs.meters().find(launch);
    UseHistory history = meter == state.jobs.meters().end() ? state.store().samples(launch).value_or(UseHistory{})
                                                            : rounded(meter->second.history);
    return {static_cast<int>(number),
            history.step,
            std::move(history.points),
            rounded(use.gpu_utilization.value()),
            use.peak_mem,
            part.peak_vram,
            part.claim.mem,
            shares_of(part.claim)};
}

}  // namespace berth::views
