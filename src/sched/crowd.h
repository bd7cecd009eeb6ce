// Queued jobs, singly and in crowds. A pass asks one question about a whole crowd where it can.
#pragma once

#include <memory>

#include "base/ids.h"
#include "model/policy.h"
#include "sched/lengths.h"
#include "sched/shape.h"

namespace berth::sched {

// The members of a request in which asking for less can only help a job.
struct Amounts {
    Share gpus = 0;
    Millicpus millicpus = 0;
    Bytes mem = 0;
    Bytes vram = 0;
    std::optional<Duration> time;
    Duration grace{};
    int priority = 0;

    static Amounts of(const Request& request);
    auto operator<=>(const Amounts&) const = default;
};

// Shapes that differ only in their amounts are of one family. This gives the shape that stands for them all.
Shape family_of(Shape shape);

struct Gate;

// Consecutive jobs that wait alike.
struct Waiting {
    IdRange ids;
    Time since;
    int next_launch = 1;
    Background background;
    Time virtual_arrival;              // Scheduler::enqueue() sets it.
    std::shared_ptr<const Gate> gate;  // Only jobs that are not in line yet have one.
};

// An entry of the queue. They are ordered so that those which ask for much the same are neighbours.
struct QueuedRun {
    std::shared_ptr<const Shape> family;  // one object for all of a user's runs of that family
    Amounts amounts;
    Waiting jobs;

    Shape shape() const;
    bool operator<(const QueuedRun& other) const;
};

// A job's place among one user's: by priority, then by the policy's order. The least goes first.
struct Precedence {
    int negated_priority = 0;
    Time arrival;  // It is 0 in the order of age, in which the id decides.
    JobId id = 0;

    static Precedence of(int priority, const Waiting& jobs, QueueOrder order) {
        return {-priority, order == QueueOrder::age ? Time() : jobs.virtual_arrival, jobs.ids.first};
    }
    auto operator<=>(const Precedence&) const = default;
};

// What is known of some neighbouring runs of one user, without looking at each.
class Crowd {
public:
    explicit Crowd(const QueuedRun& run);
    Crowd followed_by(const Crowd& next) const;

    // A shape that asks for no more than any of them does, and has the highest of their priorities.
    Shape easiest() const;

    // The most that any of them asks of cards, if they are of one family.
    std::optional<Request> largest() const;

    Precedence first(QueueOrder order) const { return order == QueueOrder::age ? oldest_ : shortest_; }
    bool may_want_cards() const { return most_gpus_ > 0 || most_vram_ > 0; }
    bool has_one_shape() const { return families_ == 1 && has_equal_amounts_; }
    int most_nodes() const { return most_nodes_; }
    bool may_take_several_cards() const { return any_splits_ || most_gpus_ > whole_card; }

private:
    const Shape* first_family_;
    const Shape* last_family_;
    Amounts easiest_;
    Share most_gpus_;
    Bytes most_vram_;
    int most_nodes_;
    Precedence oldest_;
    Precedence shortest_;
    int families_ = 1;
    bool has_equal_amounts_ = true;
    bool any_splits_;
    bool any_has_own_tolerance_;
    bool any_is_a_client_;
};

}  // namespace berth::sched
