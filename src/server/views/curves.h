// How one result of several jobs has gone, report by report, thinned for a plot.
#pragma once

#include "server/views/selection.h"

namespace berth::views {

struct Curve {
    JobId id = 0;
    std::vector<int64_t> reports;               // They are numbered on through all of its attempts.
    std::vector<std::optional<double>> values;  // One that is no finite number is null.
};
BOOST_DESCRIBE_STRUCT(Curve, (), (id, reports, values))

// A job is left out if it has not reported the key, or if the reader may not see its log.
std::vector<Curve> view_curves(const core::State& state, const core::Caller& reader, const Selection& selection,
                               const std::string& key, std::optional<JobId>& next);

}  // namespace berth::views
