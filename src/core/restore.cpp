#include "core/restore.h"

namespace berth::core {
namespace {

// Workers may still hold launches, and the disk logs, under numbers that were given out after the backup.
constexpr int gap = 1000;

}  // namespace

void note_restore(State& state, JobId newest_trace) {
    state.store.remove_record("server", store::backup_mark);
    each_unfinished_run(state, IdRange::all(), [&](const Job& before) {
        Job job = before;
        job.launches += gap;
        // Its marker may have come and gone, so having none no longer means that it never ran.
        if (job.state == JobState::running) job.attempts.back().epoch.clear();
        update(state, before, job);
    });
    state.last_id = (std::max(state.last_id, newest_trace) / gap + 1) * gap;
    state.store.skip_ids_up_to(state.last_id);
    record_event(state,
                 {.kind = "restored", .detail = fmt::format("from a backup; ids go on at {}", state.last_id + 1)});
}

// The bounds keep a faulty worker from using up the numbers.
void reserve_number_of(State& state, LaunchId launch) {
    if (launch.job > state.last_id && launch.job - state.last_id <= largest_batch)
        state.store.skip_ids_up_to(state.last_id = launch.job);
    const auto before = find_job(state, launch.job);
    if (!before || before->launches >= launch.number || launch.number > INT32_MAX / 2) return;
    Job job = *before;
    job.launches = launch.number;
    job.end ? state.store.put_job(job) : update(state, *before, job);
}

}  // namespace berth::core
