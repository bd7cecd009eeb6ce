#pragma once

#include <optional>

#include "model/use.h"

namespace berth::core {

// What a running attempt has been measured to use. Samples come too often to be stored one by one.
struct Meter {
    UseSummary summary;
    UseHistory history;
    JobUse latest;
    Time sampled_at;
    Time saved_at;
    std::optional<Duration> idle_timeout;  // the job's own
};

}  // namespace berth::core
