#pragma once

#include "server/core/state.h"

namespace berth::views {

// One attempt's stay on one card.
struct Stay {
    JobId job = 0;
    JobId batch = 0;
    std::string title;
    std::string user;
    std::string worker;
    int index = 0;
    double share = 0;
    Time started_at;
    std::optional<Time> ended_at;
    std::string outcome;
    bool succeeded = false;  // Neither this nor the next holds if it runs, or was stopped through no fault of its own.
    bool failed = false;
    int attempt = 0;  // It is 0 for a stay that is only expected, whose times are estimates.
    int node = 0;
    std::optional<Time> estimated_end;
    Duration idle{};
};
BOOST_DESCRIBE_STRUCT(Stay, (),
                      (job, batch, title, user, worker, index, share, started_at, ended_at, outcome, succeeded, failed,
                       attempt, node, estimated_end, idle))

struct Timeline {
    Time from;
    Time to;
    std::vector<Stay> stays;
    bool is_cut = false;                 // so much has happened that `from` is later than was asked for
    std::optional<Time> expected_until;  // So many starts are expected that the later ones are left out.
};
BOOST_DESCRIBE_STRUCT(Timeline, (), (from, to, stays, is_cut, expected_until))

// Which jobs have held which cards since then, and which the latest forecast expects to start within `ahead`.
Timeline view_timeline(const core::State& state, Time since, Duration ahead);

}  // namespace berth::views
