// Workers, cards and pools as clients see them.
#pragma once

#include "api/views.h"
#include "core/jobs.h"

namespace berth::core {

std::vector<api::WorkerView> view_workers(const State& state);
std::vector<api::CardView> view_cards(const State& state);
std::vector<api::PoolView> view_pools(State& state);

}  // namespace berth::core
