#pragma once

#include <map>

#include "api/views.h"
#include "core/jobs.h"

namespace berth::core {

// What the attempts of the jobs from `from` on have held since `since`, by user and project. It reads one page of
// jobs; `next` is where the following page starts.
std::vector<api::UsageRow> view_usage(State& state, Time since, JobId from, std::optional<JobId>& next);

}  // namespace berth::core
