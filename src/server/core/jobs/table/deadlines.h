// The times at which something may be due for a job. They are rebuilt from the store, so they are never stored. Most
// stay here when their cause has gone, so whoever takes one looks at the job again.
#pragma once

#include <array>
#include <map>

#include "base/ids.h"
#include "base/units.h"

namespace berth::core {

enum class Due { begin, approval_expiry, end_of_avoidance, probe_settled, worker_fault_forgiven, end_of_linger, count };

class Deadlines {
public:
    // It is ordered by the time and then by the last id, since thousands of jobs may wait for one moment.
    using Queue = std::multimap<std::pair<Time, JobId>, IdRange>;

    const Queue& of(Due kind) const { return queues_.at(static_cast<size_t>(kind)); }
    void add(Due kind, Time time, IdRange ids) { queue(kind).emplace(std::pair(time, ids.last), ids); }

    // The jobs may be only a part of those that were added.
    void remove(Due kind, Time time, IdRange ids);
    void forget(Due kind, IdRange ids) {
        std::erase_if(queue(kind), [&](const auto& entry) { return entry.second == ids; });
    }

    std::optional<IdRange> take(Due kind, Time now);
    Time next(Time now) const;

private:
    Queue& queue(Due kind) { return queues_.at(static_cast<size_t>(kind)); }

    std::array<Queue, static_cast<size_t>(Due::count)> queues_;
};

}  // namespace berth::core
