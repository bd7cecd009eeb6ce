// Jobs as clients see them.
#pragma once

#include "api/views.h"
#include "core/state.h"

namespace berth::views {

bool may_read_log(const core::Caller& reader, const Batch& batch);

// What comes from a job's log is left out for a `reader` who may not read that.
api::JobView view_job(const core::State& state, const core::Caller& reader, JobId id);

struct Selection {
    bool all = false;  // else the unfinished, and those that ended in the last day
    std::optional<IdRanges> ids;
    std::vector<JobState> states;
    std::string user;
    std::string search;  // words, each in the name, command or sweep, in any letter case
    JobId from = 1;
    int64_t limit = 1000;

    // A plain `ls` shows only the last few batches that have ended. One that looks for something shows them all.
    bool is_plain() const { return !all && states.empty() && user.empty() && search.empty(); }
};

// One for each job, in order. `next` is where to go on from, if there may be more.
std::vector<api::JobView> view_jobs(const core::State& state, const core::Caller& reader, const Selection& selection,
                                    std::optional<JobId>& next);

// One row for each batch. Of those that have ended, a plain selection has only the last few.
api::QueueView view_queue(const core::State& state, const core::Caller& reader, const Selection& selection);

api::Progress view_progress(const core::State& state, const IdRanges& ids);

}  // namespace berth::views
