// Plans for a job that does not fit now: which running jobs have to end, and what it would get then.
#pragma once

#include <optional>

#include "sched/assess.h"
#include "sched/fleet.h"

namespace berth::sched {

// A reservation on each of a job's workers.
using Plan = std::map<NodeId, Reservation>;

// Waits for the jobs that end soonest, or else for the oldest. Later jobs then never push the plan back.
std::optional<Reservation> plan_waiting(const Node& node, const Ask& ask);

// Ends as few preemptible jobs of lower priority as make the job fit. Jobs already stopping cost nothing.
std::optional<Reservation> plan_preemption(const Node& node, const Ask& ask);

// The reservation that the job has on this worker, if the end of the same jobs would still make room for it.
std::optional<Reservation> plan_as_before(const Node& node, const Ask& ask);

// The jobs in a plan's way that have not been told to stop.
std::vector<LaunchId> victims_of(const Node& node, const Reservation& reservation);

}  // namespace berth::sched
