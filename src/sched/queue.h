#pragma once

#include <map>

#include "sched/shape.h"

namespace berth::sched {

// Consecutive jobs that wait alike.
struct Waiting {
    IdRange ids;
    Time since;
    int next_launch = 1;
};

// The queued jobs, one line for each shape, oldest first.
class Queue {
public:
    using Line = std::map<JobId, Waiting>;  // by last id

    void add(const Shape& shape, const Waiting& jobs);
    void remove(const Shape& shape, IdRange ids);

    const std::map<Shape, Line>& lines() const { return lines_; }

    // It grows with each change.
    int64_t version() const { return version_; }

    // The oldest job of that shape.
    std::optional<Waiting> head(const Shape& shape) const;

private:
    std::map<Shape, Line> lines_;
    int64_t version_ = 0;
};

}  // namespace berth::sched
