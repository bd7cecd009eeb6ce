#pragma once

#include <optional>

#include "sched/node.h"

namespace berth::sched {

// The one placement function: what `request` would claim on a worker under `load`, or nothing if it does not fit.
// Whether it fits does not depend on `packing`, which only chooses among cards.
std::optional<Claim> place(const WorkerSpec& spec, const Load& load, const Request& request, Packing packing);

// The same, leaving CPUs and memory aside.
bool cards_fit(const WorkerSpec& spec, const Load& load, const Request& request);

}  // namespace berth::sched
