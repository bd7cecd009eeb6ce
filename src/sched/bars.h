#pragma once

#include <optional>

#include "model/reason.h"
#include "sched/node.h"
#include "sched/shape.h"

// Cards that a job is kept off for now, however much room they have.
namespace berth::sched {

// `unhealthy` or `card_doubted`, if jobs of that shape are kept off the card.
std::optional<Reason> bar_on(const Node& node, const Card& card, const Shape& shape);
bool is_barred_from(const Node& node, const Claim& claim, const Shape& shape);
// The same load, with those cards barred.
Load with_bars(Load load, const Node& node, const Shape& shape);
// The same load, with the cards barred on which the job, or another user's jobs, have failed.
Load without_failed_cards(Load load, const Node& node, const Shape& shape);
bool has_failed_on(const Node& node, const Shape& shape);
bool has_failed_on(const Node& node, const Card& card, const Shape& shape);
// The job that is trying the card out, if there is one.
const RunningAttempt* trial_on(const Node& node, const std::string& uuid, const Suspicion& suspicion);

}  // namespace berth::sched
