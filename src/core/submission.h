#pragma once

#include "api/views.h"
#include "core/jobs.h"

namespace berth::core {

// Accepts a batch whole, or throws and changes nothing.
api::Submitted submit(State& state, const Caller& caller, const api::Submission& submission);

// Applies typed resources to a request, with the checks that `submit` and `edit` share. Returns warnings.
Strings revise_request(const State& state, const Caller& caller, const Resources& resources, Request& request);

}  // namespace berth::core
