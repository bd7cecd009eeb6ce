// Chooses the workers on which room is made for a job that does not fit now. What has to end on each is in room.h.
#pragma once

#include "sched/gang.h"
#include "sched/scheduler.h"

namespace berth::sched {

// Each plan has room for all of the job's nodes, or is empty. So no job ever holds only a part of what it needs.
class Planner {
public:
    // `ranking` is that of the job's shape.
    Planner(const Scheduler& scheduler, const Ask& ask, const Ranking& ranking)
        : scheduler_(scheduler), ask_(ask), ranking_(ranking) {}

    // The one that stops the fewest jobs.
    Plan preemption() const;

    // The one that is ready soonest.
    Plan wait() const;

    // The job's plan as it stands now. It stays on its cards if it can, since other jobs were started, stopped or
    // passed over because of where it is. A gang that only waits also takes workers that have become free.
    Plan renewal(const Plan& before) const;

private:
    using PlanOnNode = std::optional<Reservation> (*)(const Node&, const Ask&);

    struct Option {
        Cohort cohort;
        NodeId node = 0;
        Reservation reservation;
    };

    std::optional<Reservation> plan_on(const Node& node, const Ask& ask, PlanOnNode plan) const;
    void add_options(std::vector<Option>& options, NodeId id, PlanOnNode plan) const;
    std::vector<Option> all_options(PlanOnNode plan) const;
    Plan soonest(std::vector<Option> options) const;
    Plan first_complete(std::vector<Option> options) const;

    const Scheduler& scheduler_;
    const Ask& ask_;
    const Ranking& ranking_;
};

// True if the same jobs are in the way of the same cards.
bool same_room(const Plan& one, const Plan& other);

}  // namespace berth::sched
