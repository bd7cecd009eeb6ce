#pragma once

#include <optional>

#include "api/views.h"
#include "server/core/state.h"

// What a job has been measured to use, as clients see it.
namespace berth::views {

std::vector<api::CardShare> shares_of(const Claim& claim);

// It is empty unless the latest one is recent.
JobUse current_sample(const core::State& state, const std::string& worker, LaunchId launch);

// These two take a job that runs or has ended, and has an attempt.
api::UsageView usage_of(const core::State& state, const Job& job);
Resources suggested_request(const Job& job);

// The first is number 1. Throws if the job has not had that many.
const Attempt& numbered_attempt(const Job& job, int64_t number);

// Those of the last attempt, unless another is named.
api::Samples view_samples(const core::State& state, JobId id, std::optional<int64_t> attempt, int rank);

}  // namespace berth::views
