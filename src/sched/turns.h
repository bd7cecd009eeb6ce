#pragma once

#include <functional>
#include <map>
#include <variant>

#include "sched/accounts.h"
#include "sched/queue.h"

namespace berth::sched {

// The first job of a run has its turn.
struct Turn {
    Shape shape;
    Waiting run;

    JobId id() const { return run.ids.first; }
    Waiting job() const { return {IdRange::only(id()), run.since, run.next_launch}; }
};

// Gives out turns by priority, then fair share among users, then age. It goes by the queue as it was at the start.
class Turns {
public:
    // False if a turn would be of no use to any job of the crowd.
    using IsWorthATurn = std::function<bool(const Crowd&)>;

    Turns(const Queue& queue, IsWorthATurn is_worth_a_turn);

    void add(Turn turn);
    std::optional<Turn> next(const Accounts& accounts, Time now);

private:
    using Branch = std::shared_ptr<const Queue::Line::Branch>;
    // One user's jobs that have yet to have their turn, each entry under the precedence of its first job.
    using Remaining = std::map<Precedence, std::variant<Branch, Turn>>;

    void open_up(Remaining& remaining) const;

    IsWorthATurn is_worth_a_turn_;
    std::map<std::string, Remaining> by_user_;
};

}  // namespace berth::sched
