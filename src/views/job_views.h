// Jobs as clients see them.
#pragma once

#include "api/views.h"
#include "core/state.h"
#include "views/selection.h"

namespace berth::views {

bool may_read_log(const core::Caller& reader, const Batch& batch);

// What comes from a job's log is left out for a `reader` who may not read that.
api::JobView view_job(const core::State& state, const core::Caller& reader, JobId id);

// One for each job, in order. `next` is where to go on from, if there may be more.
std::vector<api::JobView> view_jobs(const core::State& state, const core::Caller& reader, const Selection& selection,
                                    std::optional<JobId>& next);

// One row for each batch, or for each selected job of a batch that has others too. Of those that have ended, a plain
// selection has only the last few.
api::QueueView view_queue(const core::State& state, const core::Caller& reader, const Selection& selection);

api::Progress view_progress(const core::State& state, const IdRanges& ids);

}  // namespace berth::views
