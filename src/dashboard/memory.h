#pragma once

#include <map>

#include "api/views.h"

namespace berth::dashboard {

struct MemorySample {
    Time at;
    Bytes used_bytes = 0;  // on all of the job's cards, from then until the next sample
};
BOOST_DESCRIBE_STRUCT(MemorySample, (), (at, used_bytes))

// Each job's GPU memory over time, within bounds on the jobs and on the samples of each.
class MemoryLog {
public:
    void take(const std::vector<api::CardView>& cards, Time now);
    std::vector<MemorySample> samples_of(JobId job) const;

private:
    struct Series {
        std::vector<MemorySample> samples;
        Duration resolution{};
        Time seen_at;

        void add(MemorySample sample);
        void coarsen();
    };

    std::map<JobId, Series> series_;
};

}  // namespace berth::dashboard
