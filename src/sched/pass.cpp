// A scheduling pass: in order, each job starts, preempts, reserves or is passed over.
#include <tuple>

#include "sched/room.h"
#include "sched/scheduler.h"

namespace berth::sched {
namespace {

// Shapes with nothing queued keep their ranking up to this many, since they tend to come back.
constexpr size_t spare_rankings = 2048;

// The next job of a line, or a holder.
struct Turn {
    const Shape* shape = nullptr;
    Waiting job;

    JobId id() const { return job.ids.first; }
};

// Gives out turns by priority, then fair share among users, then age.
class Order {
public:
    void add(const Turn& turn) {
        by_user_[turn.shape->request.user].emplace(std::pair(-turn.shape->request.priority, turn.id()), turn);
    }

    std::optional<Turn> next(const Accounts& accounts, Time now) {
        const auto user = std::ranges::min_element(by_user_, {}, [&](const auto& entry) {
            const auto [priority, id] = entry.second.begin()->first;
            return std::tuple(priority, accounts.standing(entry.first, now), id);
        });
        if (user == by_user_.end()) return std::nullopt;
        const Turn turn = user->second.extract(user->second.begin()).mapped();
        if (user->second.empty()) by_user_.erase(user);
        return turn;
    }

private:
    std::map<std::string, std::map<std::pair<int, JobId>, Turn>> by_user_;
};

struct Plan {
    NodeId node = 0;
    Hold hold;
};

bool same_room(const Hold& one, const Hold& other) {
    const auto same_card = [](const CardClaim& a, const CardClaim& b) {
        return a.uuid == b.uuid && a.share == b.share;
    };
    return one.in_the_way == other.in_the_way && one.expected_start.has_value() == other.expected_start.has_value() &&
           std::ranges::equal(one.claim.cards, other.claim.cards, same_card);
}

}  // namespace

class Scheduler::Pass {
public:
    Pass(Scheduler& scheduler, Time now, bool makes_room) : s_(scheduler), now_(now), makes_room_(makes_room) {}

    Decisions run() {
        // A ranking assumes that time goes forward.
        if (now_ < s_.last_pass_) s_.rankings_.clear();
        s_.last_pass_ = now_;
        if (s_.policy_.gpu_packing == Packing::adaptive && s_.mix_.refresh(s_.fleet_)) s_.rankings_.clear();
        if (s_.rankings_.size() > 2 * s_.queue_.lines().size() + spare_rankings) s_.rankings_.clear();
        // Room that a hold gives up may suit a job that was already passed over, hence the further rounds.
        do {
            again_ = false;
            round();
        } while (again_);
        return std::move(decisions_);
    }

private:
    void round() {
        Order order;
        for (const auto& [shape, line] : s_.queue_.lines()) order.add({lasting(shape), s_.queue_.head(shape).value()});
        for (const auto& [job, holder] : s_.holders_) order.add({lasting(holder.shape), holder.job});
        met_job_short_of_room_ = false;
        met_claim_over_quota_ = false;
        while (const auto turn = order.next(s_.accounts_, now_)) {
            const bool was_holder = s_.holders_.contains(turn->id());
            const bool left_line = serve(*turn);
            if (again_) return;
            if (was_holder || !left_line) continue;
            if (const auto next = s_.queue_.head(*turn->shape)) order.add({turn->shape, *next});
        }
    }

    // A copy that outlives the shape's line.
    const Shape* lasting(const Shape& shape) { return &s_.rankings_.try_emplace(shape).first->first; }

    // True if the job started, or now waits for its victims.
    bool serve(const Turn& turn) {
        const bool is_holder = s_.holders_.contains(turn.id());
        const Ask ask = s_.ask(*turn.shape, now_, turn.id());
        if (s_.limit_on(ask)) {
            if (is_holder) give_up_hold(turn.id());
            return false;
        }
        Ranking& ranking = s_.rankings_.at(*turn.shape);
        ranking.catch_up(s_.fleet_, s_.ask(*turn.shape, now_));
        if (is_holder && start_on(s_.holders_.at(turn.id()).node, turn, ask)) return true;
        for (const Rank& rank : ranking.fitting()) {
            if (start_on(rank.node, turn, ask)) return true;
        }
        if (!makes_room_) return false;
        if (is_holder && s_.holders_.at(turn.id()).preempts) {
            renew_hold(turn, ask, plan_preemption);
        } else if (preempt(turn, ask, ranking)) {
            return true;
        } else if (is_holder) {
            met_job_short_of_room_ = true;
            renew_hold(turn, ask, plan_waiting);
        } else {
            reserve(turn, ask, ranking);
        }
        return false;
    }

    bool start_on(NodeId id, const Turn& turn, const Ask& ask) {
        const Node& node = s_.fleet_.at(id);
        Assessment answer = s_.judge(node, ask);
        met_claim_over_quota_ = met_claim_over_quota_ || answer.reason == Reason::quota;
        if (answer.fit != Fit::now) return false;
        again_ = s_.holders_.contains(turn.id()) || met_claim_over_quota_;
        const LaunchId launch{turn.id(), turn.job.next_launch};
        s_.dequeue(*turn.shape, turn.job.ids);
        s_.occupy(node.spec.name, make_tenant(launch, turn.shape->throttled_batch, ask.request(), answer.claim, now_));
        decisions_.starts.push_back({launch, node.spec.name, std::move(answer.claim)});
        return true;
    }

    bool preempt(const Turn& turn, const Ask& ask, const Ranking& ranking) {
        const auto& priorities = s_.preemptible_priorities_;
        if (priorities.empty() || *priorities.begin() >= ask.request().priority) return false;
        auto plan = best_plan(ask, ranking, plan_preemption,
                              [](const Node& node, const Hold& hold) { return victims_of(node, hold).size(); });
        if (!plan) return false;
        again_ = s_.holders_.contains(turn.id());
        adopt(turn, std::move(*plan));
        return true;
    }

    // Only the first job that waits for room may reserve, so a reservation never overtakes the order.
    void reserve(const Turn& turn, const Ask& ask, const Ranking& ranking) {
        if (met_job_short_of_room_ || ranking.short_of_room().empty()) return;
        met_job_short_of_room_ = true;
        if (now_ - turn.job.since < s_.policy_.reserve_after) return;
        const auto current =
            std::ranges::find(s_.holders_, false, [](const auto& entry) { return entry.second.preempts; });
        const bool taken = current != s_.holders_.end();
        if (taken && current->second.shape.request.priority >= ask.request().priority) return;
        auto plan = best_plan(ask, ranking, plan_waiting, [](const Node& /*node*/, const Hold& hold) {
            return std::pair(hold.expected_start.value_or(Time::max()), hold.in_the_way.size());
        });
        met_job_short_of_room_ = plan.has_value();
        if (!plan) return;
        if (taken) give_up_hold(current->first);
        adopt(turn, std::move(*plan));
    }

    template <class Planner, class Cost>
    std::optional<Plan> best_plan(const Ask& ask, const Ranking& ranking, const Planner& planner, const Cost& cost) {
        std::optional<Plan> best;
        for (const NodeId id : ranking.short_of_room()) {
            auto hold = plan_on(id, ask, planner);
            if (hold && (!best || cost(s_.fleet_.at(id), *hold) < cost(s_.fleet_.at(best->node), best->hold))) {
                best = Plan{id, std::move(*hold)};
            }
        }
        return best;
    }

    template <class Planner>
    std::optional<Hold> plan_on(NodeId id, const Ask& ask, const Planner& planner) {
        const Node& node = s_.fleet_.at(id);
        if (!assess(node, ask).waits_only_for_room()) return std::nullopt;
        auto hold = planner(node, ask);
        if (hold && s_.limit_on(ask, hold->claim.total_share())) return std::nullopt;
        return hold;
    }

    // Once a pass is enough, and keeps two holds from redrawing each other for ever.
    template <class Planner>
    void renew_hold(const Turn& turn, const Ask& ask, const Planner& planner) {
        if (!renewed_.insert(turn.id()).second) return;
        const NodeId node = s_.holders_.at(turn.id()).node;
        auto hold = plan_on(node, ask, planner);
        if (!hold) {
            give_up_hold(turn.id());
        } else if (!same_room(*hold, s_.hold_of(turn.id()))) {
            again_ = true;
            adopt(turn, {node, std::move(*hold)});
        }
    }

    void adopt(const Turn& turn, Plan plan) {
        const Node& node = s_.fleet_.at(plan.node);
        if (plan.hold.preempts) {
            for (const LaunchId victim : victims_of(node, plan.hold)) {
                s_.mark_stopping(node.spec.name, victim);
                decisions_.preemptions.push_back({victim, turn.id()});
            }
        }
        renewed_.insert(turn.id());
        again_ = again_ || met_claim_over_quota_;
        s_.hold_room(*turn.shape, turn.job, plan.node, std::move(plan.hold));
    }

    void give_up_hold(JobId job) {
        s_.requeue_holder(job);
        again_ = true;
    }

    Scheduler& s_;
    Time now_;
    bool makes_room_;
    Decisions decisions_;
    std::set<JobId> renewed_;
    bool met_job_short_of_room_ = false;
    bool met_claim_over_quota_ = false;  // any change may steer that job to a card where it claims less
    bool again_ = false;
};

Decisions Scheduler::schedule(Time now) {
    return Pass(*this, now, true).run();
}

Decisions Scheduler::fill(Time now) {
    return Pass(*this, now, false).run();
}

}  // namespace berth::sched
