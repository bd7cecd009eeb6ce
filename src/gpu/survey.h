#pragma once

#include <string>
#include <vector>

#include "gpu/nvml.h"

namespace berth::gpu {

// What it takes to tell which processes are a job's.
struct RunningJob {
    LaunchId launch;
    int keeper_pid = 0;
    int64_t assigned_ticks = 0;  // since boot; none of its processes is older
    Strings cards;               // the UUIDs of those that it was given
};
BOOST_DESCRIBE_STRUCT(RunningJob, (), (launch, keeper_pid, assigned_ticks, cards))

// Every card of the machine, and who uses its memory. `readings` runs parallel to `cards`.
struct Survey {
    std::vector<Card> cards;
    std::vector<CardReading> readings;
    std::string driver_version;
    std::string failure;  // why the driver could not be asked
};
BOOST_DESCRIBE_STRUCT(Survey, (), (cards, readings, driver_version, failure))

// Memory belongs to the job whose keeper is an ancestor of its process.
Survey take_survey(Nvml& driver, const std::vector<RunningJob>& jobs);

}  // namespace berth::gpu
