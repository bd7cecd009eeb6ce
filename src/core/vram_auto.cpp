#include "core/vram_auto.h"

#include "base/json.h"
#include "core/admission.h"

namespace berth::core {
namespace {

// After this an estimate is made afresh, since the code has probably changed.
constexpr Duration shelf_life = 7 * 24h;

// A verdict of "cannot be measured" may be only about one worker, or one very short run.
constexpr Duration shelf_life_of_nothing = 10min;

// One job that outgrows its claim is an outlier; this many mean that the probe was not typical.
constexpr int outgrowths_until_raise = 2;

Bytes with_margin(Bytes peak) {
    return peak + peak / 5;
}

std::string kind_of(const Batch& batch) {
    std::string text = batch.request.user + '\0' + batch.cwd.bytes;
    for (const RawText& word : batch.command) text += '\0' + word.bytes;
    for (const SweepAxis& axis : batch.sweep) {
        for (const RawText& value : axis.values) text += '\0' + value.bytes;
    }
    if (batch.command.empty()) text += std::to_string(batch.id());
    return fmt::format("{:x}", std::hash<std::string>()(text));
}

// While its probe still runs, nothing newer could be learned, and a second probe would wait for it.
bool is_fresh(const State& state, const std::string& kind, const Estimate& estimate) {
    return state.scheduler.accounts().has_running_probe(kind) ||
           state.now - estimate.at < (estimate.peak ? shelf_life : shelf_life_of_nothing);
}

std::optional<Estimate> estimate_for(State& state, const std::string& kind) {
    const auto stored = state.store.record("vram", kind);
    const auto estimate = stored ? std::optional(from_json<Estimate>(*stored)) : std::nullopt;
    return estimate && is_fresh(state, kind, *estimate) ? estimate : std::nullopt;
}

void publish(State& state, const std::string& kind, const Estimate& estimate) {
    state.store.put_record("vram", kind, to_compact_json(estimate));
    std::erase_if(state.auto_batches, [&](JobId id) { return !state.live_batches.contains(id); });
    for (const JobId id : std::set(state.auto_batches)) {
        const auto batch = batch_of(state, id);
        if (kind_of(*batch) != kind) continue;
        each_unfinished_run(state, batch->ids, [&](const Job& jobs) {
            if (jobs.state == JobState::running) return;
            if (sized(state, jobs, *batch).request != jobs.request) update(state, jobs, waiting(state, jobs, *batch));
        });
    }
}

// Learns from an attempt that has had a card to itself.
void learn_from(State& state, const Job& job) {
    const Attempt& attempt = job.attempts.back();
    const std::string kind = kind_of(*batch_of(state, job.batch));
    const auto known = estimate_for(state, kind);
    if (known && known->peak >= attempt.peak_vram) return;
    const CardClaim& claim = attempt.claim.cards.at(0);
    Bytes room = claim.vram;
    const sched::Node* node = state.scheduler.fleet().find(attempt.worker);
    if (const auto position = node == nullptr ? std::nullopt : node->position_of(claim)) {
        const Card& card = node->spec.cards[*position];
        const CardReading* reading = node->reading_of(card);
        room -= card.driver_reserve + (reading == nullptr ? 0 : reading->foreign);
    }
    publish(state, kind, {attempt.peak_vram, std::max<Bytes>(room, 0), 0, state.now});
}

Sizing sizing_of(const Job& job) {
    return job.request ? job.request->sizing : Sizing::given;
}

bool is_measuring(const Job& job) {
    return sizing_of(job) == Sizing::probe || sizing_of(job) == Sizing::unmeasured;
}

}  // namespace

Job sized(State& state, Job job, const Batch& batch) {
    Request request = request_of(job, batch);
    if (request.sizing == Sizing::given) return job;
    const std::string kind = kind_of(batch);
    const auto estimate = estimate_for(state, kind);
    request.probe = estimate ? "" : kind;
    request.sizing = estimate ? Sizing::unmeasured : Sizing::probe;
    request.gpus = whole_card;
    request.vram = 0;
    request.split = false;  // the peak is that of one card
    if (estimate && estimate->peak) {
        Bytes claim = with_margin(*estimate->peak);
        for (const Attempt& attempt : job.attempts) {
            // It was stopped on its way up, so its peak says little: double what it had.
            if (attempt.stopping != StopCause::vram_outgrown) continue;
            claim = std::max({claim, 2 * attempt.claim.cards.at(0).vram, with_margin(attempt.peak_vram.value_or(0))});
        }
        request.sizing = Sizing::measured;
        if (claim < estimate->card * 9 / 10) {
            request.gpus = 0;
            request.vram = std::max(claim, mebibyte);
        } else {
            request.vram = std::min(*estimate->peak, estimate->card);  // a whole card, but not a smaller one
        }
    }
    job.request = std::move(request);
    return job;
}

void note_probe_started(State& state, const Job& job) {
    if (sizing_of(job) != Sizing::probe) return;
    if (state.scheduler.fleet().find(job.attempts.back().worker)->readings.empty()) learn_from(state, job);
}

// A run that failed may have done so before it allocated much, so the next job becomes the probe.
void note_attempt_ended(State& state, const Job& job) {
    if (is_measuring(job) && job.state == JobState::succeeded) learn_from(state, job);
}

void note_new_peak(State& state, const Job& job, bool outgrew_its_claim) {
    if (sizing_of(job) == Sizing::given) return;
    const std::string kind = kind_of(*batch_of(state, job.batch));
    auto estimate = estimate_for(state, kind);
    if (!estimate || !estimate->peak) return;
    if (is_measuring(job)) return learn_from(state, job);
    if (!outgrew_its_claim) return;
    if (++estimate->outgrown >= outgrowths_until_raise)
        estimate->peak = std::max(estimate->peak, job.attempts.back().peak_vram);
    publish(state, kind, *estimate);
}

void conclude_probes(State& state) {
    for (const auto& [id, deadline] : std::map(state.probe_deadlines)) {
        if (deadline > state.now) continue;
        state.probe_deadlines.erase(id);
        if (const auto job = find_job(state, id); job && job->state == JobState::running && is_measuring(*job))
            learn_from(state, *job);
    }
}

void forget_old_estimates(State& state) {
    for (const auto& [kind, stored] : state.store.records("vram")) {
        if (!is_fresh(state, kind, from_json<Estimate>(stored))) state.store.remove_record("vram", kind);
    }
}

}  // namespace berth::core
