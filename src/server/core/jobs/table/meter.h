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
    Bytes saved_peak_mem = 0;
    std::optional<Duration> idle_timeout;  // the job's own
    bool is_in_background = false;
    bool wants_warnings = false;    // The job has --notify or a terminal.
    std::optional<Time> worked_at;  // These two are for background work.
    double cpu_seconds_since_work = 0;
};

}  // namespace berth::core
