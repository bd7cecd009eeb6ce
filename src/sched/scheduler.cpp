// The scheduler's state, and one worker's answer to one job. The pass over all jobs is in pass.cpp.
#include "sched/scheduler.h"

#include <cmath>

#include "sched/room.h"

namespace berth::sched {

void Scheduler::set_policy(Policy policy) {
    policy_ = std::move(policy);
    ++policy_changes_;
    rankings_.clear();
    while (!reserved_.empty()) give_up_reservation(reserved_.begin()->first);
}

// For worker_choice = "random". The worker with the lowest ticket is chosen, and then draws a new one. With exponential
// draws that is as fair as drawing for every worker each time, and leaves the others' rankings as they are.
double Scheduler::draw_ticket() {
    return lottery_clock_ + std::exponential_distribution()(random_);
}

void Scheduler::put_worker(WorkerSpec spec, WorkerState state, std::optional<AllocationTerms> terms) {
    fleet_.change(fleet_.find_or_add(spec.name), [&](Node& node) {
        if (node.spec.cards != spec.cards) mix_.note_fleet_change();
        node.spec = std::move(spec);
        node.state = state;
        node.terms = terms;
        if (node.ticket == 0) node.ticket = draw_ticket();
    });
}

void Scheduler::remove_worker(const std::string& name) {
    const NodeId id = fleet_.id_of(name).value();
    ensure(fleet_.at(id).attempts.empty(), "a worker that is removed runs nothing");
    while (!fleet_.at(id).reservations.empty()) give_up_reservation(fleet_.at(id).reservations.front().job);
    with_downtime_.erase(id);
    fleet_.remove(id);
    mix_.note_fleet_change();
}

void Scheduler::set_downtime(const std::string& worker, const std::optional<Downtime>& downtime) {
    const NodeId id = fleet_.id_of(worker).value();
    if (fleet_.at(id).downtime == downtime) return;
    fleet_.change(id, [&](Node& node) { node.downtime = downtime; });
    downtime ? void(with_downtime_.insert(id)) : void(with_downtime_.erase(id));
}

void Scheduler::set_readings(const std::string& worker, std::vector<CardReading> readings) {
    fleet_.change(fleet_.id_of(worker).value(), [&](Node& node) { node.readings = std::move(readings); });
}

void Scheduler::set_suspicion(const std::string& worker, const std::string& uuid,
                              const std::optional<Suspicion>& suspicion) {
    fleet_.change(fleet_.id_of(worker).value(), [&](Node& node) {
        node.suspicions.erase(uuid);
        if (suspicion) node.suspicions[uuid] = *suspicion;
    });
}

void Scheduler::set_keep_offs(const std::string& worker, JobId batch, const std::vector<KeepOff>& keep_offs) {
    fleet_.change(fleet_.id_of(worker).value(), [&](Node& node) {
        node.keep_offs.erase(batch);
        for (const KeepOff& keep_off : keep_offs) node.keep_offs.emplace(batch, keep_off);
    });
}

void Scheduler::enqueue(const Shape& shape, Waiting jobs) {
    jobs.virtual_arrival = virtual_arrival(lengths_, jobs.background, shape.request);
    queue_.add(shape, jobs);
    if (policy_.order == QueueOrder::age) return;
    // Otherwise a large job that has once been first would hold up every shorter one. The next pass reserves anew.
    const auto is_overtaken = [&](const auto& entry) {
        const Request& request = entry.second.shape.request;
        return !entry.second.preempts && request.user == shape.request.user &&
               request.priority == shape.request.priority && jobs.virtual_arrival < entry.second.job.virtual_arrival;
    };
    if (const auto overtaken = std::ranges::find_if(reserved_, is_overtaken); overtaken != reserved_.end())
        give_up_reservation(overtaken->first);
}

void Scheduler::dequeue(const Shape& shape, IdRange ids) {
    queue_.remove(shape, ids);
    for (auto reserved = reserved_.lower_bound(ids.first);
         reserved != reserved_.end() && reserved->first <= ids.last;) {
        release_room((reserved++)->first);
    }
}

void Scheduler::occupy(const std::string& worker, RunningAttempt attempt) {
    const NodeId id = fleet_.id_of(worker).value();
    if (fleet_.at(id).attempt(attempt.launch) != nullptr) return;
    accounts_.open(attempt);
    if (attempt.preemptible) preemptible_priorities_.insert(attempt.priority);
    fleet_.change(id, [&](Node& node) {
        // It may have taken reserved room for the meantime, which would otherwise count twice against other jobs.
        for (Reservation& reservation : node.reservations) {
            if (!reservation.preempts && attempt.ends_by && attempt.ends_by <= reservation.expected_start)
                reservation.in_the_way.push_back(attempt.launch);
        }
        node.attempts.push_back(std::move(attempt));
        node.last_chosen = ++turn_;
        lottery_clock_ = std::max(lottery_clock_, node.ticket);
        node.ticket = draw_ticket();
    });
}

void Scheduler::vacate(const std::string& worker, LaunchId launch, Time now) {
    fleet_.change(fleet_.id_of(worker).value(), [&](Node& node) {
        const auto attempt = std::ranges::find(node.attempts, launch, &RunningAttempt::launch);
        if (attempt == node.attempts.end()) return;
        accounts_.close(*attempt, now);
        if (attempt->preemptible) preemptible_priorities_.erase(preemptible_priorities_.find(attempt->priority));
        node.attempts.erase(attempt);
        node.last_freed = ++turn_;
        node.freed_at = now;
        for (Reservation& reservation : node.reservations) std::erase(reservation.in_the_way, launch);
    });
}

void Scheduler::mark_stopping(const std::string& worker, LaunchId launch) {
    const NodeId own = fleet_.id_of(worker).value();
    const RunningAttempt* named = fleet_.at(own).attempt(launch);
    if (named == nullptr || named->stopping) return;
    const auto is_part = [first = named->first_launch()](const RunningAttempt& attempt) {
        return attempt.first_launch() == first;
    };
    const auto mark = [&](Node& node) { std::ranges::find_if(node.attempts, is_part)->stopping = true; };
    if (named->nodes == 1) return fleet_.change(own, mark);
    for (const auto& [id, node] : fleet_.nodes()) {
        if (std::ranges::any_of(node.attempts, is_part)) fleet_.change(id, mark);
    }
}

Scheduler Scheduler::with_only(const std::set<JobId>& jobs, Time now) const {
    Scheduler trial = *this;
    while (!trial.reserved_.empty()) trial.release_room(trial.reserved_.begin()->first);
    trial.queue_ = {};
    trial.quota_reservations_.clear();
    trial.version_after_pass_.reset();
    for (const auto& [id, node] : fleet_.nodes()) {
        for (const RunningAttempt& attempt : node.attempts) {
            if (!jobs.contains(attempt.launch.job)) trial.vacate(node.spec.name, attempt.launch, now);
        }
    }
    return trial;
}

int Scheduler::largest_gang() const {
    int most = 1;
    for (const auto& [user, line] : queue_.lines()) most = std::max(most, line.root()->summary().most_nodes());
    for (const auto& [job, reserved] : reserved_) most = std::max(most, reserved.shape.request.nodes);
    return most;
}

std::vector<JobId> Scheduler::set_end(const std::string& worker, LaunchId launch, std::optional<Time> ends_by,
                                      Time now) {
    const NodeId id = fleet_.id_of(worker).value();
    const auto expected_start = [&](JobId job) {
        const auto plan = plan_waiting(fleet_.at(id), ask(reserved_.at(job).shape, now, job));
        return plan ? plan->expected_start.value_or(Time::max()) : Time::max();
    };
    std::map<JobId, Time> starts_before;
    for (const Reservation& reservation : fleet_.at(id).reservations) {
        if (!reservation.preempts) starts_before[reservation.job] = expected_start(reservation.job);
    }
    fleet_.change(
        id, [&](Node& node) { std::ranges::find(node.attempts, launch, &RunningAttempt::launch)->ends_by = ends_by; });
    std::vector<JobId> delayed;
    for (const auto& [job, before] : starts_before) {
        if (expected_start(job) > before) delayed.push_back(job);
        give_up_reservation(job);  // the next pass draws it again
    }
    return delayed;
}

void Scheduler::set_throttled_batch(const std::string& worker, LaunchId launch, JobId batch) {
    fleet_.change(fleet_.id_of(worker).value(), [&](Node& node) {
        RunningAttempt& attempt = *std::ranges::find(node.attempts, launch, &RunningAttempt::launch);
        accounts_.count(attempt, -1);
        attempt.batch = batch;
        accounts_.count(attempt, 1);
    });
}

const Reservation& Scheduler::reservation_of(JobId job, NodeId node) const {
    return *std::ranges::find(fleet_.at(node).reservations, job, &Reservation::job);
}

// A job that waits for its victims counts as started. Otherwise a batch would evict for more jobs than it may run,
// and a lesser job could take the quota that the eviction was for.
std::optional<Limit> Scheduler::limit_on(const Ask& ask, Share share, AsStarted counted) const {
    std::optional<Accounts> with_reservations;
    for (const auto& [job, reserved] : reserved_) {
        const Request& request = reserved.shape.request;
        const bool counts = reserved.preempts || counted == AsStarted::all_reservations;
        if (job == ask.job || !counts || request.priority < ask.request().priority) continue;
        if (!with_reservations) with_reservations = accounts_;
        for (const NodeId node : reserved.nodes) {
            with_reservations->open(make_attempt({job}, 0, reserved.shape.throttled_batch, request,
                                                 reservation_of(job, node).claim, ask.now));
        }
    }
    return (with_reservations ? *with_reservations : accounts_)
        .limit_on(ask.shape, share, policy_.quotas, ask.now, quota_kept_from(ask));
}

std::optional<Limit> Scheduler::limit_on(const Ask& ask) const {
    return limit_on(ask, std::max<Share>(ask.request().gpus, ask.request().wants_cards() ? 1 : 0));
}

Assessment Scheduler::judge(const Node& node, const Ask& ask) const {
    Assessment answer = assess(node, ask);
    if (answer.fit == Fit::never) return answer;
    // Only here is the claim known: --vram and rounding make it differ from card to card.
    const auto limit_for = [&](const Claim& claim) { return limit_on(ask, claim.total_share()); };
    if (!policy_.quotas.empty()) {
        const auto limit = limit_for(smallest_claim_when_idle(node, ask.request()).value_or(Claim{}));
        if (limit && limit->for_ever) return {.fit = Fit::never, .reason = limit->reason, .limit = limit->detail};
    }
    if (answer.fit == Fit::later || !limit_for(answer.claim)) return answer;
    answer.claim = smallest_claim_now(node, ask).value_or(answer.claim);
    const auto limit = limit_for(answer.claim);
    return limit ? Assessment{.fit = Fit::later, .reason = limit->reason, .limit = limit->detail} : answer;
}

void Scheduler::reserve_room(const Shape& shape, const Waiting& job, Plan plan) {
    dequeue(shape, job.ids);
    ReservedJob& reserved = reserved_[job.ids.first] = {shape, job, {}, plan.begin()->second.preempts};
    for (auto& seat : plan) {
        reserved.nodes.push_back(seat.first);
        fleet_.change(seat.first, [&](Node& node) { node.reservations.push_back(std::move(seat.second)); });
    }
}

void Scheduler::release_room(JobId job) {
    ++reservations_released_;
    const auto reserved = reserved_.extract(job);
    for (const NodeId id : reserved.mapped().nodes) {
        fleet_.change(id, [&](Node& node) {
            std::erase_if(node.reservations, [&](const Reservation& reservation) { return reservation.job == job; });
        });
    }
}

void Scheduler::give_up_reservation(JobId job) {
    const ReservedJob& reserved = reserved_.at(job);
    queue_.add(reserved.shape, reserved.job);
    release_room(job);
}

}  // namespace berth::sched
