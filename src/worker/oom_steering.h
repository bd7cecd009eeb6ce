#pragma once

#include "base/units.h"

namespace berth::worker {

// When memory runs out, the kernel kills the process whose size plus adjustment is largest. This chooses the
// adjustments so that it is a process of the job that is furthest over its claim: each job's claim is taken off. Since
// only root can go below the worker's own adjustment, all jobs are raised by as much as the largest job that is within
// its claim needs.
class OomSteering {
public:
    // `memory` is what all jobs together can have.
    explicit OomSteering(Bytes memory);

    // `most_protected` is the most that any job holds within its claim, and `elsewhere` what this one holds outside its
    // largest process.
    int adjustment_for(Bytes claim, Bytes most_protected, Bytes elsewhere = 0) const;

    // What a job inherits.
    int own_adjustment() const { return own_; }

private:
    int own_;
    Bytes machine_;
};

}  // namespace berth::worker
