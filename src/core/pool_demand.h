// What the queue asks of the pools.
#pragma once

#include "core/jobs.h"

namespace berth::core {

// In the config's order.
std::vector<sched::Vacancy> vacancies(const State& state);

const sched::Demand& current_demand(State& state);
int demand_on(State& state, const std::string& pool);

}  // namespace berth::core
