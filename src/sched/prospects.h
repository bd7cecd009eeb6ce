#pragma once

#include "sched/scheduler.h"

namespace berth::sched {

// How far a pass would go for a job that does not fit now.
enum class Effort { none, preempt, preempt_or_reserve };

// False only if no job of the crowd could start, or be given room with that effort. It puts the usual questions
// about the crowd's easiest shape, for which `ask` and `ranking` are: where that has no room, none of them has.
bool has_prospects(const Scheduler& scheduler, const Crowd& crowd, const Ask& ask, const Ranking& ranking,
                   Effort effort);

}  // namespace berth::sched
