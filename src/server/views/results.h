// What jobs have written to $BERTH_RESULTS, as clients see it.
#pragma once

#include "api/views.h"
#include "server/views/selection.h"

namespace berth::views {

RawJson latest_results_of(const core::State& state, const Job& job);

// It asks for each job's results as they stood at its best value of the key.
struct Best {
    std::string key;
    bool is_greatest = false;
};

// There is one for each job, in order. `next` is where to go on from, if there may be more.
std::vector<api::JobResults> view_results(const core::State& state, const core::Caller& reader,
                                          const Selection& selection, const std::optional<Best>& best,
                                          std::optional<JobId>& next);

}  // namespace berth::views
