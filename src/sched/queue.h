#pragma once

#include <map>

#include "sched/crowd.h"
#include "sched/summary_tree.h"

namespace berth::sched {

// The queued jobs, in one line for each user. A copy costs nothing, however long the lines are.
class Queue {
public:
    using Line = SummaryTree<QueuedRun, Crowd>;

    void add(const Shape& shape, const Waiting& jobs);
    void remove(const Shape& shape, IdRange ids);

    // By user. None is empty.
    const std::map<std::string, Line>& lines() const { return lines_; }

    // It grows with each change.
    int64_t version() const { return version_; }

private:
    std::map<std::string, Line> lines_;
    int64_t version_ = 0;
};

}  // namespace berth::sched
