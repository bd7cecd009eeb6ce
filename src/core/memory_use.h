#pragma once

#include "core/jobs.h"

namespace berth::core {

// Gives a worker's samples to the scheduler, records peaks, and acts on jobs that are over their claims.
void take_readings(State& state, const std::string& worker, const std::vector<CardReading>& readings);

}  // namespace berth::core
