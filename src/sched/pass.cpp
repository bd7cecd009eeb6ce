// A scheduling pass. Jobs take turns by priority, fair share and age. In its turn a job starts on the best workers
// that have room; or else stops preemptible jobs to make room; or else reserves room; or else is passed over. A crowd
// of jobs of which not even the easiest has prospects is passed over whole, so a long queue costs little.
#include <tuple>

#include "sched/bars.h"
#include "sched/downtime.h"
#include "sched/plans.h"
#include "sched/prospects.h"
#include "sched/scheduler.h"
#include "sched/turns.h"

namespace berth::sched {
namespace {

// Rankings are kept, since shapes tend to come back. Each takes room for every worker.
size_t most_rankings(const Fleet& fleet) {
    return std::clamp<size_t>(1'000'000 / (fleet.nodes().size() + 1), 2048, 32'768);
}

}  // namespace

class Scheduler::Pass {
public:
    Pass(Scheduler& scheduler, Time now, bool makes_room, size_t most_starts)
        : scheduler_(scheduler), now_(now), makes_room_(makes_room), most_starts_(most_starts) {}

    Decisions run() {
        // A ranking assumes that time goes forward.
        if (now_ < scheduler_.last_pass_) scheduler_.rankings_.clear();
        scheduler_.last_pass_ = now_;
        if (scheduler_.policy_.gpu_packing == Packing::adaptive && scheduler_.mix_.refresh(scheduler_.fleet_))
            scheduler_.rankings_.clear();

        if (makes_room_) clear_for_downtime();
        size_t starts_before = 0;
        do {
            starts_before = decisions_.starts.size();
            renewed_.clear();
            while (!round()) continue;
        } while (decisions_.starts.size() > starts_before && may_starts_change_plans());
        note_what_is_due();
        return std::move(decisions_);
    }

private:
    // Gives each job its turn, up to the most starts, and returns true; or stops, and returns false, as soon as a job
    // that was passed over might now get further. That is so when a reservation gives its room back, when a victim is
    // told to stop, and after any change once a job was over its quota, because a change can steer that job to a larger
    // card, of which it claims a smaller share. It is also so when kept quota may have come free.
    //
    // Rounds come to an end, since each that stops has started or stopped a job, or made or released a reservation.
    // There are only so many jobs. A reservation is redrawn at most twice between starts, and is otherwise released
    // only by a start or for a job of higher priority, so those of the highest priority settle first, then the next.
    bool round() {
        scheduler_.reserve_quota(now_);
        Turns turns(scheduler_.policy_.order, std::bind_front(&Pass::is_worth_a_turn, this));
        for (const auto& [user, line] : scheduler_.queue_.lines()) turns.add(user, line);
        for (const auto& [job, reserved] : scheduler_.reserved_) turns.add({reserved.shape, reserved.job});
        met_job_short_of_room_ = false;
        met_claim_over_quota_ = false;
        passed_over_.clear();
        scheduler_.next_pass_at_.reset();
        while (auto turn = turns.next(scheduler_.accounts_, now_)) {
            if (decisions_.starts.size() >= most_starts_) {
                look_again_at(now_);
                break;
            }
            const bool had_reservation = scheduler_.has_reservation(turn->id());
            if (!had_reservation && passed_over_.contains(turn->shape)) continue;
            const auto freeings = [&] {
                return std::pair(scheduler_.reservations_released_, decisions_.preemptions.size());
            };
            const auto freeings_before = freeings();
            const int64_t version = scheduler_.version();
            const bool left_line = serve(*turn);
            const bool has_changed = scheduler_.version() != version;
            const bool may_have_freed_quota = has_changed && renew_kept_quota(*turn, left_line);
            if (left_line) drop_useless_reservations();
            if (freeings() != freeings_before || (met_claim_over_quota_ && has_changed) || may_have_freed_quota)
                return false;
            if (had_reservation) continue;
            if (!left_line) {
                passed_over_.insert(std::move(turn->shape));
            } else if (++turn->run.ids.first <= turn->run.ids.last) {
                turns.add(std::move(*turn));
            }
        }
        return true;
    }

    // After a start, a reservation may move and leave its room to others, and a job may have a new victim.
    bool may_starts_change_plans() const {
        return makes_room_ && !(scheduler_.reserved_.empty() && scheduler_.preemptible_priorities_.empty());
    }

    // It is true if a job that was passed over for kept quota might now have it.
    bool renew_kept_quota(const Turn& turn, bool left_line) {
        const auto& reservations = scheduler_.quota_reservations_;
        if (reservations.empty()) return false;
        if (!scheduler_.are_quotas_personal()) return scheduler_.reserve_quota(now_), true;
        const std::string& user = turn.shape.request.user;
        const auto terms = [&] {
            const auto found = reservations.find(user);
            return found == reservations.end() ? std::pair(JobId{0}, std::optional<Time>())
                                               : std::pair(found->second.kept.job, found->second.expected_start);
        };
        const auto before = terms();
        scheduler_.reserve_quota_for(user, now_);
        return terms() != before && (!left_line || before.first != turn.id());
    }

    // A start may have used up the quota of a job that has already had its turn, or the one trial of a place that it is
    // kept off.
    void drop_useless_reservations() {
        std::vector<JobId> useless;
        for (const auto& [job, reserved] : scheduler_.reserved_) {
            const Ask ask = scheduler_.ask(reserved.shape, now_, job);
            const auto is_useless = [&, preempts = reserved.preempts](NodeId node) {
                const Claim& claim = scheduler_.reservation_of(ask.job, node).claim;
                return (!preempts && scheduler_.limit_on(ask, claim.total_share())) ||
                       is_barred_from(scheduler_.fleet_.at(node), claim, ask.shape);
            };
            if (std::ranges::any_of(reserved.nodes, is_useless)) useless.push_back(job);
        }
        for (const JobId job : useless) scheduler_.give_up_reservation(job);
    }

    bool is_worth_a_turn(const Crowd& crowd) {
        const Shape easiest = crowd.easiest();
        // A job is not held back by the quota that it keeps itself.
        const auto own = scheduler_.quota_reservations_.find(easiest.request.user);
        const bool may_be_among_them = own != scheduler_.quota_reservations_.end() &&
                                       !scheduler_.has_reservation(own->second.kept.job) &&
                                       crowd.first(scheduler_.policy_.order) <= own->second.precedence;
        const Ask ask = scheduler_.ask(easiest, now_, may_be_among_them ? own->second.kept.job : 0);
        if ((crowd.has_one_shape() && passed_over_.contains(easiest)) || scheduler_.limit_on(ask)) return false;
        return has_prospects(scheduler_, crowd, ask, scheduler_.ranking_of(easiest, now_), effort_for(easiest.request));
    }

    Effort effort_for(const Request& request) const {
        if (!makes_room_) return Effort::none;
        if (!met_job_short_of_room_) return Effort::preempt_or_reserve;
        return outranks_a_preemptible_job(request) ? Effort::preempt : Effort::none;
    }

    bool outranks_a_preemptible_job(const Request& request) const {
        const auto& priorities = scheduler_.preemptible_priorities_;
        return !priorities.empty() && *priorities.begin() < request.priority;
    }

    void clear_for_downtime() {
        for (const NodeId id : scheduler_.with_downtime_) {
            const Node& node = scheduler_.fleet_.at(id);
            for (const RunningAttempt& attempt : node.attempts) {
                if (attempt.stopping || stop_for_downtime(node, attempt, now_).value_or(Time::max()) > now_) continue;
                decisions_.preemptions.push_back({attempt.launch});
                scheduler_.mark_stopping(node.spec.name, attempt.launch);
            }
        }
    }

    // These are the moments at which a pass could decide something new, although nothing has happened.
    void note_what_is_due() {
        const auto note = [&](std::optional<Time> time) {
            if (time > now_) look_again_at(*time);
        };
        for (const auto& [job, reserved] : scheduler_.reserved_) {
            for (const NodeId node : reserved.nodes) {
                if (const auto last = answer_holds_until(scheduler_.fleet_.at(node), reserved.shape.request, now_))
                    note(*last + 1ms);
            }
        }
        for (const NodeId id : scheduler_.with_downtime_) {
            const Node& node = scheduler_.fleet_.at(id);
            note(node.downtime.value().from);
            note(node.downtime.value().until);
            for (const RunningAttempt& attempt : node.attempts) note(stop_for_downtime(node, attempt, now_));
        }
        for (const Quota& quota : scheduler_.policy_.quotas) note(quota.until);
        for (const auto& [user, kept] : scheduler_.quota_reservations_) {
            note(kept.due_at);
            if (kept.good_until != Time::max()) note(kept.good_until + 1ms);
        }
    }

    void look_again_at(Time time) {
        scheduler_.next_pass_at_ = std::min(time, scheduler_.next_pass_at_.value_or(time));
    }

    // True if the job started, or now waits for its victims.
    bool serve(const Turn& turn) {
        const bool has_reservation = scheduler_.reserved_.contains(turn.id());
        const Ask ask = scheduler_.ask(turn.shape, now_, turn.id());
        if (scheduler_.limit_on(ask)) {
            if (has_reservation) scheduler_.give_up_reservation(turn.id());
            return false;
        }
        const Ranking& ranking = scheduler_.ranking_of(turn.shape, now_);
        if (start(turn, ask, ranking)) return true;
        if (!makes_room_) return false;
        const Planner planner(scheduler_, ask, ranking);
        if (has_reservation && scheduler_.reserved_.at(turn.id()).preempts) {
            renew_reservation(turn, planner);
        } else if (preempt(turn, ask, planner)) {
            return true;
        } else if (has_reservation) {
            met_job_short_of_room_ = true;
            renew_reservation(turn, planner);
        } else if (has_workers_to_wait_for(ask.request(), ranking)) {
            reserve(turn, planner);
        }
        return false;
    }

    // The workers that it has reserved come first, and then the others by their rank.
    std::vector<Start> find_seats(const Ask& ask, const Ranking& ranking) {
        const auto reserved = scheduler_.reserved_.find(ask.job);
        const auto own = reserved == scheduler_.reserved_.end() ? std::span<const NodeId>() : reserved->second.nodes;
        if (std::cmp_less(own.size() + ranking.fitting().size(), ask.request().node_count())) return {};
        Gathering<Start> gathering(ask.request());
        const auto completes_it = [&](NodeId id) {
            const Node& node = scheduler_.fleet_.at(id);
            each_cohort(node, ask, [&](const Cohort& cohort, const Ask& as_one_of_them) {
                Assessment answer = scheduler_.judge(node, as_one_of_them);
                met_claim_over_quota_ = met_claim_over_quota_ || answer.reason == Reason::quota;
                if (answer.fit == Fit::now) gathering.add(cohort, {{}, node.spec.name, std::move(answer.claim)});
            });
            return gathering.is_complete();
        };
        for (const NodeId id : own) {
            if (completes_it(id)) return gathering.take();
        }
        for (const Rank& rank : ranking.fitting()) {
            if (!contains(own, rank.node) && completes_it(rank.node)) break;
        }
        return gathering.take();
    }

    bool start(const Turn& turn, const Ask& ask, const Ranking& ranking) {
        std::vector<Start> seats = find_seats(ask, ranking);
        if (seats.empty()) return false;
        scheduler_.dequeue(turn.shape, turn.job().ids);
        const auto origin = std::make_shared<const Turn>(Turn{turn.shape, turn.job()});
        for (int rank = 0; Start & seat : seats) {
            seat.launch = {turn.id(), turn.run.next_launch + rank};
            seat.rank = rank++;
            RunningAttempt attempt =
                make_attempt(seat.launch, seat.rank, turn.shape.throttled_batch, ask.request(), seat.claim, now_);
            attempt.origin = origin;
            scheduler_.occupy(seat.worker, std::move(attempt));
            decisions_.starts.push_back(std::move(seat));
        }
        return true;
    }

    bool preempt(const Turn& turn, const Ask& ask, const Planner& planner) {
        // A retry shuns the place of its failure only for moments, which is not worth another job's work.
        const bool shuns_a_place = turn.shape.failed_on && turn.shape.failed_on->shunned != Avoided::nothing;
        if (!outranks_a_preemptible_job(ask.request()) || shuns_a_place) return false;
        Plan plan = planner.preemption();
        // Nothing is stopped for a job that would take the quota which another's reservation counts on.
        const auto takes_reserved_quota = [&](const Plan::value_type& seat) {
            return scheduler_.limit_on(ask, seat.second.claim.total_share(), AsStarted::all_reservations).has_value();
        };
        // Nor is anything stopped for a card that may be about to fail its probe.
        const auto awaits_verdict = [&](const Plan::value_type& seat) {
            const Node& node = scheduler_.fleet_.at(seat.first);
            return !victims_of(node, seat.second).empty() && is_being_probed(node, seat.second.claim);
        };
        if (plan.empty() || std::ranges::any_of(plan, takes_reserved_quota) ||
            std::ranges::any_of(plan, awaits_verdict))
            return false;
        adopt(turn, std::move(plan));
        return true;
    }

    static bool has_workers_to_wait_for(const Request& request, const Ranking& ranking) {
        const size_t busy = ranking.short_of_room().size();
        return busy > 0 && std::cmp_greater_equal(busy + ranking.fitting().size(), request.node_count());
    }

    // Only the first job that waits for room may reserve, so a reservation never overtakes the order.
    void reserve(const Turn& turn, const Planner& planner) {
        if (std::exchange(met_job_short_of_room_, true)) return;
        if (const Time due = turn.run.since + scheduler_.policy_.reserve_after; now_ < due) return look_again_at(due);
        const auto current =
            std::ranges::find(scheduler_.reserved_, false, [](const auto& entry) { return entry.second.preempts; });
        const bool taken = current != scheduler_.reserved_.end();
        if (taken && current->second.shape.request.priority >= turn.shape.request.priority) return;
        Plan plan = planner.wait();
        met_job_short_of_room_ = !plan.empty();
        if (plan.empty()) return;
        if (taken) scheduler_.give_up_reservation(current->first);
        adopt(turn, std::move(plan));
    }

    // Once is enough until a job starts, and keeps two reservations from redrawing each other for ever.
    void renew_reservation(const Turn& turn, const Planner& planner) {
        if (!renewed_.insert(turn.id()).second) return;
        Plan before;
        for (const NodeId node : scheduler_.reserved_.at(turn.id()).nodes)
            before[node] = scheduler_.reservation_of(turn.id(), node);
        Plan plan = planner.renewal(before);
        if (plan.empty()) {
            scheduler_.give_up_reservation(turn.id());
        } else if (!same_room(plan, before)) {
            adopt(turn, std::move(plan));
        }
    }

    void adopt(const Turn& turn, Plan plan) {
        for (const auto& [id, reservation] : plan) {
            if (!reservation.preempts) continue;
            const Node& node = scheduler_.fleet_.at(id);
            for (const LaunchId victim : victims_of(node, reservation)) {
                scheduler_.mark_stopping(node.spec.name, victim);
                decisions_.preemptions.push_back({victim, turn.id()});
            }
        }
        renewed_.insert(turn.id());
        scheduler_.reserve_room(turn.shape, turn.job(), std::move(plan));
    }

    Scheduler& scheduler_;
    Time now_;
    bool makes_room_;
    size_t most_starts_;
    Decisions decisions_;
    std::set<JobId> renewed_;
    std::set<Shape> passed_over_;  // in this round; a later job of such a shape would get the same answer
    bool met_job_short_of_room_ = false;
    bool met_claim_over_quota_ = false;
};

const Ranking& Scheduler::ranking_of(const Shape& shape, Time now) {
    if (rankings_.size() > most_rankings(fleet_)) rankings_.clear();
    Ranking& ranking = rankings_[shape];
    ranking.catch_up(fleet_, ask(shape, now));
    return ranking;
}

Decisions Scheduler::schedule(Time now, size_t most_starts) {
    Decisions decisions = Pass(*this, now, true, most_starts).run();
    version_after_pass_ = version();
    return decisions;
}

bool Scheduler::needs_pass(Time now) const {
    // A clock that is set back can let a job fit, in an allocation or before a reservation.
    return version_after_pass_ != version() || now < last_pass_ || now >= next_pass_at_.value_or(Time::max());
}

Decisions Scheduler::fill(Time now, size_t most_starts) {
    return Pass(*this, now, false, most_starts).run();
}

}  // namespace berth::sched
