#include "core/retention.h"

#include "core/vram_auto.h"

namespace berth::core {
namespace {

constexpr int64_t rows_per_step = 2000;

// Returns how many rows that took.
int64_t prune_batch(State& state, JobId id, int64_t most_rows) {
    const IdRange ids = batch_of(state, id)->ids;
    const auto runs = state.store.jobs(ids, most_rows);
    for (const Job& job : runs) {
        for (const Attempt& attempt : job.attempts) state.outbox.pruned_launches.push_back({job.id(), attempt.launch});
    }
    if (!runs.empty()) state.store.remove_jobs({ids.first, runs.back().ids.last});
    if (runs.empty() || runs.back().ids.last == ids.last) {
        state.store.remove_batch(id);
        state.batch_cache.erase(id);
    }
    return std::max<int64_t>(1, std::ssize(runs));
}

Time oldest_record(State& state) {
    const auto batch = state.store.oldest_ended_batch();
    return std::min(batch ? batch->second : state.now, state.store.oldest_event().value_or(state.now));
}

}  // namespace

bool prune(State& state) {
    const Duration keep_for = state.config.server.keep_for;
    const Time cut_off = state.now - keep_for;
    const bool has_work = oldest_record(state) <= cut_off;
    for (int64_t rows = 0; has_work && rows < rows_per_step;) {
        const auto oldest = state.store.oldest_ended_batch();
        if (!oldest || oldest->second > cut_off) break;
        rows += prune_batch(state, oldest->first, rows_per_step - rows);
    }
    if (has_work) state.store.remove_events_before(cut_off, 5 * rows_per_step);
    forget_old_estimates(state);
    const Time oldest = oldest_record(state);
    const bool has_more = oldest <= cut_off && has_work;
    // Later rounds are spaced out, so that a server does not wake for each job that comes of age.
    state.prune_at =
        has_more ? state.now + 10ms : std::max(oldest + keep_for, state.now + std::min<Duration>(keep_for / 4, 1h));
    return has_work && !has_more;
}

}  // namespace berth::core
