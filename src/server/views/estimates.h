// What the latest forecast says of a job. server/forecaster.h sees that there is one.
#pragma once

#include "model/why.h"
#include "server/core/state.h"

namespace berth::views {

// An older forecast is not shown.
constexpr Duration oldest_usable_forecast = 2min;

// It is null if there is none.
const sched::Forecast* usable_forecast(const core::State& state);

// `why` says where the job stands now.
sched::Estimate estimate_for(const core::State& state, JobId id, const Why& why);
// It also says why there is none.
Why with_estimate(const core::State& state, JobId id, Why why);
// When the last of those jobs should end, if each that is unfinished has an estimate.
std::optional<Time> estimated_end_of(const core::State& state, IdRange ids);

}  // namespace berth::views
