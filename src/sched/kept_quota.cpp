// Small jobs could keep a large one waiting for ever, by taking each card of a quota as it comes free. So each user's
// first job that lacks nothing but quota and room keeps what it needs of the quota from the jobs behind it.
#include "sched/assess.h"
#include "sched/gang.h"
#include "sched/scheduler.h"
#include "sched/turns.h"

namespace berth::sched {
namespace {

// Behind so many kinds of job that wait for something else, none keeps any quota.
constexpr size_t most_shapes_examined = 16;

bool limits_cards(const Quota& quota) {
    return quota.max_gpus.has_value();
}

struct Seat {
    Share share = 0;
    Time until;  // After that, the worker may no longer take the job.
};

// It is empty unless the ends of other jobs would let the job start.
std::vector<Seat> seats_once_there_is_room(const Fleet& fleet, const Ask& ask, const Ranking& ranking) {
    Gathering<Seat> seats(ask.request());
    const auto completes_them = [&](NodeId id) {
        const Node& node = fleet.at(id);
        each_cohort(node, ask, [&](const Cohort& cohort, const Ask& as_one_of_them) {
            const Assessment answer = assess(node, as_one_of_them);
            if (answer.fit != Fit::now && !answer.waits_only_for_room()) return;
            const auto claim = smallest_claim_when_idle(node, as_one_of_them.request());
            if (claim && !Accounts().limit_on(ask.shape, claim->total_share(), ask.policy.quotas, ask.now))
                seats.add(cohort, {claim->total_share(),
                                   answer_holds_until(node, ask.request(), ask.now).value_or(Time::max())});
        });
        return seats.is_complete();
    };
    const bool are_enough = std::ranges::any_of(ranking.fitting(), completes_them, &Rank::node) ||
                            std::ranges::any_of(ranking.short_of_room(), completes_them);
    return are_enough ? seats.take() : std::vector<Seat>();
}

// By when enough jobs will have reached their time limits.
std::optional<Time> when_quota_is_free(const Scheduler& scheduler, const Ask& ask, Share share,
                                       bool are_quotas_personal) {
    std::multimap<Time, const RunningAttempt*> by_end;
    for (const auto& [id, node] : scheduler.fleet().nodes()) {
        for (const RunningAttempt& attempt : node.attempts) {
            if (attempt.ends_by && (!are_quotas_personal || attempt.user == ask.request().user))
                by_end.emplace(*attempt.ends_by, &attempt);
        }
    }
    Accounts later = by_end.empty() ? Accounts() : scheduler.accounts();
    for (const auto& [end, attempt] : by_end) {
        later.count(*attempt, -1);
        if (!later.limit_on(ask.shape, share, ask.policy.quotas, ask.now)) return end;
    }
    return std::nullopt;
}

}  // namespace

bool Scheduler::are_quotas_personal() const {
    return std::ranges::none_of(policy_.quotas,
                                [](const Quota& quota) { return quota.max_gpus && quota.user.empty(); });
}

std::optional<QuotaReservation> Scheduler::plan_quota_reservation(const Turn& turn, Time now) {
    const Request& request = turn.shape.request;
    if (std::ranges::none_of(quotas_in_force(policy_.quotas, request.user, request.project, now), limits_cards) ||
        accounts_.limit_on(turn.shape, 0, {}, now))
        return std::nullopt;
    const Ask question = ask(turn.shape, now, turn.id());
    const std::vector<Seat> seats = seats_once_there_is_room(fleet_, question, ranking_of(turn.shape, now));
    if (seats.empty()) return std::nullopt;
    const Share share = std::ranges::max(seats, {}, &Seat::share).share;
    QuotaReservation reservation{{turn.id(), request.user, request.project, share * request.node_count()},
                                 turn.precedence(policy_.order),
                                 accounts_.standing(request.user, now),
                                 turn.run.since + policy_.reserve_after,
                                 std::ranges::min(seats, {}, &Seat::until).until,
                                 accounts_.limit_on(turn.shape, share, policy_.quotas, now).has_value()};
    if (reservation.is_short_of_quota) {
        reservation.expected_start = when_quota_is_free(*this, question, share, are_quotas_personal());
    } else if (const auto room = reserved_.find(turn.id()); room != reserved_.end()) {
        reservation.expected_start = reservation_of(turn.id(), room->second.nodes.front()).expected_start;
    }
    return reservation;
}

void Scheduler::reserve_quota_for(const std::string& user, Time now) {
    quota_reservations_.erase(user);
    std::set<Shape> examined;
    Turns turns(policy_.order, [&](const Crowd& crowd) {
        return crowd.may_want_cards() && !(crowd.has_one_shape() && examined.contains(crowd.easiest()));
    });
    if (const auto line = queue_.lines().find(user); line != queue_.lines().end()) turns.add(user, line->second);
    for (const auto& [job, reserved] : reserved_) {
        // One that waits for its victims already counts as started.
        if (!reserved.preempts && reserved.shape.request.user == user) turns.add({reserved.shape, reserved.job});
    }
    while (const auto turn = examined.size() < most_shapes_examined ? turns.next(accounts_, now) : std::nullopt) {
        if (!turn->shape.request.wants_cards() || !examined.insert(turn->shape).second) continue;
        if (auto reservation = plan_quota_reservation(*turn, now))
            return void(quota_reservations_.emplace(user, std::move(*reservation)));
    }
}

void Scheduler::reserve_quota(Time now) {
    quota_reservations_.clear();
    if (std::ranges::none_of(policy_.quotas, limits_cards)) return;
    std::set<std::string> users;
    for (const auto& [user, line] : queue_.lines()) users.insert(user);
    for (const auto& [job, reserved] : reserved_) users.insert(reserved.shape.request.user);
    for (const std::string& user : users) reserve_quota_for(user, now);
}

// Fair share is taken as it stood at the last pass, so that an answer does not change without one.
std::vector<KeptQuota> Scheduler::quota_kept_from(const Ask& ask) const {
    const auto reserved = reserved_.find(ask.job);
    // The quota that is waited for may be its own service's, which ends only after it.
    if (ask.shape.service != 0) return {};
    if (quota_reservations_.empty() || (reserved != reserved_.end() && reserved->second.preempts)) return {};
    const Request& request = ask.request();
    const double standing = accounts_.standing(request.user, last_pass_);
    const auto [first, last] = are_quotas_personal()
                                   ? quota_reservations_.equal_range(request.user)
                                   : std::pair(quota_reservations_.begin(), quota_reservations_.end());
    std::vector<KeptQuota> kept;
    for (const auto& [user, held] : std::ranges::subrange(first, last)) {
        const int priority = -held.precedence.negated_priority;
        const bool has_earlier_turn =
            user == request.user || std::tie(held.standing, user) < std::tie(standing, request.user);
        // Reserved room is given up only for a higher priority.
        const bool is_ahead = priority > request.priority || (has_earlier_turn && reserved == reserved_.end());
        const bool is_due = ask.now >= held.due_at || (held.is_short_of_quota && priority > request.priority);
        if (is_ahead && is_due &&
            binds({.job = held.kept.job, .priority = priority, .expected_start = held.expected_start}, ask))
            kept.push_back(held.kept);
    }
    return kept;
}

}  // namespace berth::sched
