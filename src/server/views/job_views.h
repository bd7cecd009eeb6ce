// Jobs as clients see them.
#pragma once

#include "api/views.h"
#include "server/core/state.h"
#include "server/views/selection.h"

namespace berth::views {

bool may_read_log(const core::Caller& reader, const Batch& batch);

// Explains many jobs, asking the scheduler once for all that must get the same answer.
class Explainer {
public:
    explicit Explainer(const core::State& state) : state_(state) {}

    Why explain(const Job& run, JobId id, const Batch& batch);

private:
    const core::State& state_;
    std::map<sched::Shape, Why> by_shape_;
};

// `job` is the run that holds `id`. What comes from a job's log is left out for a `reader` who may not read that.
api::JobView view_of_run(const core::State& state, const core::Caller& reader, const Job& job, JobId id,
                         const Batch& batch, const Why& why);
api::JobView view_job(const core::State& state, const core::Caller& reader, JobId id);

// One for each job, in order. `next` is where to go on from, if there may be more.
std::vector<api::JobView> view_jobs(const core::State& state, const core::Caller& reader, const Selection& selection,
                                    std::optional<JobId>& next);

api::Progress view_progress(const core::State& state, const IdRanges& ids);
// One of them whose program neither runs nor has ended.
std::optional<JobId> job_yet_to_start(const core::State& state, const IdRanges& ids);
// It has an exit code once there is no such job, and counts only those as unsuccessful that never started.
api::Progress view_starts(const core::State& state, const IdRanges& ids);

}  // namespace berth::views
