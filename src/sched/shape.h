#pragma once

#include <vector>

#include "model/job.h"
#include "model/reason.h"
#include "model/request.h"

namespace berth::sched {

// Where a job's last attempt failed. It goes elsewhere if it can.
struct FailedOn {
    std::string worker;
    Strings cards;                       // their UUIDs
    Avoided shunned = Avoided::nothing;  // it would rather wait than go there again

    auto operator<=>(const FailedOn&) const = default;
};

// Queued jobs of one shape get the same answers, so the scheduler asks only about the oldest.
struct Shape {
    Request request;
    JobId throttled_batch = 0;  // set together with max_running
    int max_running = 0;
    std::vector<Refusal> refusals;
    std::optional<FailedOn> failed_on;
    Strings disks_with_checkpoints;  // It prefers the workers that see one of them.
    JobId kept_off_batch = 0;        // It is set only once its batch has been kept off a place, since it splits shapes.
    JobId service = 0;               // It needs this one.
    std::string tied_to_worker;

    static Shape in_batch(Request request, JobId batch, int max_running, std::vector<Refusal> refusals = {}) {
        return {std::move(request), max_running > 0 ? batch : 0, max_running, std::move(refusals)};
    }

    auto operator<=>(const Shape&) const = default;
};

}  // namespace berth::sched
