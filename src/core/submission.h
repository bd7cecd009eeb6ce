#pragma once

#include "api/views.h"
#include "core/jobs.h"

namespace berth::core {

// Accepts a batch whole, or throws and changes nothing.
api::Submitted submit(State& state, const Caller& caller, const api::Submission& submission);

// Applies typed resources to a request, with the checks that `submit` and `edit` share. Returns warnings.
Strings revise_request(const State& state, const Caller& caller, const Resources& resources, Request& request);

// A client's key for a request that it may repeat, made unique among users. Empty if it gave none.
std::string stored_key(const Caller& caller, const std::string& key);

// Stores a batch that has passed every check. `jobs` is all of its jobs, and `lines` has a shell line for each, or
// none.
void accept(State& state, const Caller& caller, const Batch& batch, const Context& context, const std::string& key,
            const std::vector<std::string_view>& lines, const Job& jobs);

}  // namespace berth::core
