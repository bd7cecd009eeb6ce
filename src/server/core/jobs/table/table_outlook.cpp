// The part of the job table that puts waiting jobs in line, or among the deferred, with all that the order and a
// forecast need to know of them.
#include "base/json_mapping.h"
#include "server/core/jobs/table/table.h"

namespace berth::core {
namespace {

constexpr const char* lengths_kind = "lengths";

}  // namespace

// A sweep's values are left unfilled, so that its jobs are alike. The lines of two lists may have nothing in common.
sched::Background background_of(const Job& job, const Batch& batch) {
    std::string command = batch.has_lines() ? std::to_string(batch.id()) : batch.image + batch.overrides_digest;
    for (const auto* words : {&batch.command, &batch.appended}) {
        for (const RawText& word : *words) command.append(1, '\0').append(word.bytes);
    }
    return {batch.submitted_at, batch.ids.size() > 1 ? batch.id() : 0,
            sched::like_of(std::move(command), request_of(job, batch)), job.time_run.value_or(0s), job.slices_used};
}

sched::Waiting JobTable::as_waiting(const Job& jobs, const Batch& batch) const {
    sched::Waiting waiting{jobs.ids, jobs.queued_at, jobs.launches + 1, background_of(jobs, batch)};
    // A clock that was ahead at the submit must not keep a job at the back for that long.
    waiting.background.submitted_at = std::min(batch.submitted_at, now());
    return waiting;
}

void JobTable::enqueue(const Job& jobs, const Batch& batch) {
    if (jobs.is_in_line()) return shared().scheduler.enqueue(shape_of(jobs, batch), as_waiting(jobs, batch));
    if (jobs.state != JobState::queued || jobs.awaits_checkpoints || jobs.awaits_service || jobs.makes_way_for) return;
    // A forecast follows only ends, so it has no estimate for these.
    if (jobs.awaits_dependencies && !batch.after_start.empty()) return;
    sched::Gate gate{.not_before = jobs.not_before};
    if (jobs.awaits_dependencies) {
        gate.after = batch.after;
        std::ranges::copy(batch.after_any, std::back_inserter(gate.after));
        if (batch.first_parent) gate.distance_to_parent = *batch.first_parent - batch.id();
    }
    sched::Waiting waiting = as_waiting(jobs, batch);
    waiting.gate = std::make_shared<const sched::Gate>(std::move(gate));
    deferred_.add(shape_of(jobs, batch), waiting);
}

void JobTable::dequeue(const Job& jobs, const Batch& batch) {
    if (jobs.state != JobState::queued) return;
    const sched::Shape shape = shape_of(jobs, batch);
    jobs.is_in_line() ? shared().scheduler.dequeue(shape, jobs.ids) : deferred_.remove(shape, jobs.ids);
}

void JobTable::learn_length(const Job& job, Duration length) {
    sched::Lengths& lengths = shared().scheduler.lengths();
    const sched::RecentLengths recent = lengths.learn(background_of(job, *batch(job.batch)), length, now());
    store().put_record(lengths_kind, std::to_string(recent.key), to_compact_json(recent));
    for (const int64_t like : lengths.forget_oldest_likes()) store().remove_record(lengths_kind, std::to_string(like));
}

void JobTable::load_lengths() {
    for (const auto& [like, text] : store().records(lengths_kind))
        shared().scheduler.lengths().put(from_json<sched::RecentLengths>(text));
}

std::shared_ptr<const sched::Outset> JobTable::outset() const {
    return std::make_shared<const sched::Outset>(scheduler(), deferred_,
                                                 deferred_.lines().empty() ? IdSet() : unfinished_, now());
}

}  // namespace berth::core

BERTH_JSON(berth::sched::RecentLengths);
