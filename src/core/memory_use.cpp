#include "core/memory_use.h"

#include "core/dispatch.h"

namespace berth::core {
namespace {

void take_use(State& state, const std::string& worker, const std::string& card_uuid, const MeasuredUse& use) {
    const auto before = find_job(state, use.launch.job);
    if (!before || before->state != JobState::running || before->current_launch() != use.launch) return;
    Job job = *before;
    Attempt& attempt = job.attempts.back();
    const auto claim = std::ranges::find(attempt.claim.cards, card_uuid, &CardClaim::uuid);
    const Bytes claimed = claim == attempt.claim.cards.end() ? 0 : claim->vram;
    const bool is_over = use.vram > claimed;
    const bool is_newly_over = is_over && attempt.overuse.empty();
    if (attempt.worker != worker || (use.vram <= attempt.peak_vram && !is_newly_over)) return;
    attempt.peak_vram = std::max(use.vram, attempt.peak_vram.value_or(0));
    if (is_over) {
        attempt.overuse =
            fmt::format("it used {} of GPU memory, over its claim of {}", format_size(use.vram), format_size(claimed));
    }
    const Note note = is_newly_over ? Note{.kind = "overuse", .detail = attempt.overuse} : Note{};
    if (is_newly_over && state.workers.at(worker).record.spec.vram_overuse == Overuse::stop) {
        stop_attempt(state, *before, job, StopCause::vram_exceeded, note);
    } else {
        update(state, *before, job, note);
    }
}

}  // namespace

void take_readings(State& state, const std::string& worker, const std::vector<CardReading>& readings) {
    state.scheduler.set_readings(worker, readings);
    state.needs_pass = true;
    for (const CardReading& reading : readings) {
        for (const MeasuredUse& use : reading.jobs) take_use(state, worker, reading.uuid, use);
    }
}

}  // namespace berth::core
