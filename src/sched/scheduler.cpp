// The scheduler's bookkeeping. Its decisions are in pass.cpp.
#include "sched/scheduler.h"

#include <cmath>

#include "sched/place.h"

namespace berth::sched {
namespace {

// The same memory is a smaller share of a larger card. This steers the request to each card in turn, and gives the
// smallest claim that `place_it` finds.
template <class Place>
std::optional<Claim> smallest_claim(const Node& node, Shape shape, const Place& place_it) {
    std::optional<Claim> smallest = place_it(shape);
    for (const Card& card : node.spec.cards) {
        shape.request.prefer_devices = {card.index};
        auto claim = place_it(shape);
        if (claim && (!smallest || claim->total_share() < smallest->total_share())) smallest = std::move(claim);
    }
    return smallest;
}

}  // namespace

void Scheduler::set_policy(Policy policy) {
    policy_ = std::move(policy);
    rankings_.clear();
    while (!holders_.empty()) requeue_holder(holders_.begin()->first);
}

// Exponential waits have no memory, so the least ticket is a fair draw although only the winner draws again.
double Scheduler::draw_ticket() {
    return lottery_clock_ + std::exponential_distribution()(random_);
}

void Scheduler::put_worker(WorkerSpec spec, WorkerState state, std::optional<Lease> lease) {
    fleet_.change(fleet_.find_or_add(spec.name), [&](Node& node) {
        if (node.spec.cards != spec.cards) mix_.note_fleet_change();
        node.spec = std::move(spec);
        node.state = state;
        node.lease = lease;
        node.ticket = draw_ticket();
    });
}

void Scheduler::remove_worker(const std::string& name) {
    const NodeId id = fleet_.id_of(name).value();
    ensure(fleet_.at(id).tenants.empty(), "a worker that is removed runs nothing");
    while (!fleet_.at(id).holds.empty()) requeue_holder(fleet_.at(id).holds.front().job);
    fleet_.remove(id);
    mix_.note_fleet_change();
}

void Scheduler::set_readings(const std::string& worker, std::vector<CardReading> readings) {
    fleet_.change(fleet_.id_of(worker).value(), [&](Node& node) { node.readings = std::move(readings); });
}

void Scheduler::dequeue(const Shape& shape, IdRange ids) {
    queue_.remove(shape, ids);
    for (auto holder = holders_.lower_bound(ids.first); holder != holders_.end() && holder->first <= ids.last;) {
        release_room((holder++)->first);
    }
}

void Scheduler::occupy(const std::string& worker, Tenant tenant) {
    const NodeId id = fleet_.id_of(worker).value();
    if (fleet_.at(id).tenant(tenant.launch) != nullptr) return;
    accounts_.open(tenant);
    if (tenant.preemptible) preemptible_priorities_.insert(tenant.priority);
    fleet_.change(id, [&](Node& node) {
        node.tenants.push_back(std::move(tenant));
        node.last_chosen = ++turn_;
        lottery_clock_ = std::max(lottery_clock_, node.ticket);
        node.ticket = draw_ticket();
    });
}

void Scheduler::vacate(const std::string& worker, LaunchId launch, Time now) {
    fleet_.change(fleet_.id_of(worker).value(), [&](Node& node) {
        const auto tenant = std::ranges::find(node.tenants, launch, &Tenant::launch);
        if (tenant == node.tenants.end()) return;
        accounts_.close(*tenant, now);
        if (tenant->preemptible) preemptible_priorities_.erase(preemptible_priorities_.find(tenant->priority));
        node.tenants.erase(tenant);
        node.last_freed = ++turn_;
        for (Hold& hold : node.holds) std::erase(hold.in_the_way, launch);
    });
}

void Scheduler::mark_stopping(const std::string& worker, LaunchId launch) {
    fleet_.change(fleet_.id_of(worker).value(), [&](Node& node) {
        for (Tenant& tenant : node.tenants) tenant.stopping = tenant.stopping || tenant.launch == launch;
    });
}

const Hold& Scheduler::hold_of(JobId job) const {
    return *std::ranges::find(fleet_.at(holders_.at(job).node).holds, job, &Hold::job);
}

// A job that waits for its victims counts as started. Otherwise a batch would evict for more jobs than it may run,
// and a lesser job could take the quota that the eviction was for.
std::optional<Limit> Scheduler::limit_on(const Ask& ask, Share share) const {
    std::optional<Accounts> with_holders;
    for (const auto& [job, holder] : holders_) {
        const Request& request = holder.shape.request;
        if (job == ask.job || !holder.preempts || request.priority < ask.request().priority) continue;
        if (!with_holders) with_holders = accounts_;
        with_holders->open(make_tenant({job}, holder.shape.throttled_batch, request, hold_of(job).claim, ask.now));
    }
    return (with_holders ? *with_holders : accounts_).limit_on(ask.shape, share, policy_.quotas);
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
        const auto when_idle = [&](const Shape& shape) {
            return place(node.spec, node.empty_load(), shape.request, Packing::pack);
        };
        const auto limit = limit_for(smallest_claim(node, ask.shape, when_idle).value_or(Claim{}));
        if (limit && limit->for_ever) return {.fit = Fit::never, .reason = limit->reason, .limit = limit->detail};
    }
    if (answer.fit == Fit::later || !limit_for(answer.claim)) return answer;
    const auto as_it_is = [&](const Shape& shape) {
        return place_after(node, {shape, Policy{}, ask.now, ask.job}, {});
    };
    answer.claim = smallest_claim(node, ask.shape, as_it_is).value_or(answer.claim);
    const auto limit = limit_for(answer.claim);
    return limit ? Assessment{.fit = Fit::later, .reason = limit->reason, .limit = limit->detail} : answer;
}

void Scheduler::hold_room(const Shape& shape, const Waiting& job, NodeId node, Hold hold) {
    dequeue(shape, job.ids);
    holders_.emplace(job.ids.first, Holder{shape, job, node, hold.preempts});
    fleet_.change(node, [&](Node& changed) { changed.holds.push_back(std::move(hold)); });
}

void Scheduler::release_room(JobId job) {
    const auto holder = holders_.extract(job);
    fleet_.change(holder.mapped().node,
                  [&](Node& node) { std::erase_if(node.holds, [&](const Hold& hold) { return hold.job == job; }); });
}

void Scheduler::requeue_holder(JobId job) {
    const Holder& holder = holders_.at(job);
    queue_.add(holder.shape, holder.job);
    release_room(job);
}

}  // namespace berth::sched
