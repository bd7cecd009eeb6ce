// What the queue asks of the pools, and what the pools mean for a waiting job.
#pragma once

#include "core/jobs.h"

namespace berth::core {

// In the config's order.
std::vector<sched::Vacancy> vacancies(const State& state);

int demand_on(State& state, const std::string& pool);

void add_pools_to(Why& why, State& state, const sched::Shape& shape, JobId job);

}  // namespace berth::core
