// Workers, cards and pools as clients see them.
#pragma once

#include "api/views.h"
#include "server/core/state.h"

namespace berth::views {

std::vector<api::WorkerView> view_workers(const core::State& state, const std::string& viewer = "");
std::vector<api::CardView> view_cards(const core::State& state, const std::string& viewer);
std::vector<api::PoolView> view_pools(const core::State& state);

}  // namespace berth::views
