// --prune: asynchronous successive halving, by the reports that jobs append to $BERTH_RESULTS.
//
// A keeper counts its job's reports of the key, and notes the value at each step. The server compares those values, and
// hands the count on to the job's next attempt. So a verdict depends on the reports and on the order in which jobs
// reach a step, but not on how often the file is read.
//
// Counting on the server was rejected, since a long history is thinned before it gets there.
#pragma once

#include "model/results.h"

namespace berth {

// At each step one job in so many goes on, and the next step is that many times as far.
constexpr int64_t pruning_factor = 3;
constexpr size_t most_pruning_steps = 20;
constexpr int64_t latest_first_step = 1'000'000'000;

struct PruneRule {
    std::string key;
    bool maximises = false;
    int64_t first_step = pruning_factor;

    // So many reports of the key lead to that step. Steps count from 0.
    int64_t reports_at(size_t step) const;
};
BOOST_DESCRIBE_STRUCT(PruneRule, (), (key, maximises, first_step))

// Reads KEY, KEY:min or KEY:max. It gives nothing for an empty text, or for `none`.
std::optional<PruneRule> parse_prune_rule(std::string_view text, std::optional<int64_t> first_step);

// How far a job has come, over all of its attempts.
struct Standing {
    int64_t reports = 0;                        // They are those that have the key.
    std::vector<std::optional<double>> values;  // There is one for each step. It is empty unless it was finite.
    std::vector<double> position;               // It has the `epoch` and `step` of the last, if the job gives either.
    bool may_repeat = false;                    // A later attempt has yet to get past that position.

    void take(const PruneRule& rule, const std::vector<ResultValue>& report);

    // What a new attempt goes on from. A job that does not say where it is goes on only if it has checkpoints.
    Standing for_next_attempt(bool has_checkpoints) const;

    bool operator==(const Standing&) const = default;
};
BOOST_DESCRIBE_STRUCT(Standing, (), (reports, values, position, may_repeat))

// Whether a job goes on from a step that `arrivals` jobs have reached, itself included, of which `better` were better.
bool is_promoted(int64_t better, int64_t arrivals);

}  // namespace berth
