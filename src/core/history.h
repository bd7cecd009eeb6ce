#pragma once

#include "api/views.h"
#include "core/jobs.h"

namespace berth::core {

// The fleet, and one page of the ended jobs that ran, for `berth sim` to replay: the caller's, or all for an admin.
api::History view_history(State& state, const Caller& caller, JobId from, std::optional<JobId>& next);

}  // namespace berth::core
