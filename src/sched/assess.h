#pragma once

#include <optional>

#include "model/why.h"
#include "sched/mix.h"
#include "sched/shape.h"

namespace berth::sched {

// One job's question to a worker.
struct Ask {
    const Shape& shape;
    const Policy& policy;
    Time now;
    JobId job = 0;             // a job is not kept out by its own reservation
    const Mix* mix = nullptr;  // under adaptive packing

    const Request& request() const { return shape.request; }
};

struct Assessment {
    Fit fit = Fit::never;
    std::optional<Reason> reason;  // unless it fits now
    Claim claim;                   // if it fits now
    std::string limit;             // the quota or throttle, if that is the reason

    // True if jobs ending is all that it takes.
    bool waits_only_for_room() const;
};

// A worker's answer: now, later or never.
Assessment assess(const Node& node, const Ask& ask);

// On a rented worker, the last moment at which enough of its allocation is left for the job.
std::optional<Time> latest_start(const Node& node, const Request& request);

// After this, the worker's answer to the request may change although nothing has happened.
std::optional<Time> answer_holds_until(const Node& node, const Request& request, Time now);

// True if the job has to leave the reserved room alone.
bool binds(const Reservation& reservation, const Ask& ask);

// What the job would find taken once `gone` have ended, counting the room that is held for others.
Load load_after(const Node& node, const Ask& ask, std::span<const LaunchId> gone);

// Where the job would go then.
std::optional<Claim> place_after(const Node& node, const Ask& ask, std::span<const LaunchId> gone);

const Refusal* refusal_by(const Node& node, const Shape& shape);

bool answers_to(const WorkerSpec& spec, std::string_view host);

// The least that the job could take of a quota on this worker, by the choice of its cards.
std::optional<Claim> smallest_claim_now(const Node& node, const Ask& ask);
std::optional<Claim> smallest_claim_when_idle(const Node& node, const Request& request);

}  // namespace berth::sched
