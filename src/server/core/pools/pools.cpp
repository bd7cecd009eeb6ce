#include "server/core/pools/pools.h"

#include "base/json.h"
#include "pool/planner.h"

namespace berth::core {
namespace {

sched::PoolAnswer answer_before_renting(const pool::PoolRecord& record, const std::string& outage, bool is_shared) {
    const std::string& name = record.settings.name;
    if (record.paused) {
        return {Reason::pool_paused, fmt::format("pool {0} is paused until {2}`berth pools resume {0}`: {1}", name,
                                                 record.error, is_shared ? "an admin runs " : "")};
    }
    if (record.retry_at) return {Reason::pool_backoff, fmt::format("pool {} is backing off: {}", name, record.error)};
    if (!outage.empty()) return {Reason::pool_backoff, fmt::format("pool {} gets no answer: {}", name, outage)};
    return {Reason::pool_pending, fmt::format("pool {} will rent a worker for it", name)};
}

sched::PoolAnswer answer_for(const pool::PoolRecord& record, const pool::Allocation& allocation) {
    const std::string status = equal_ignoring_case(allocation.status, "running") ? "starting up" : allocation.status;
    return {Reason::pool_pending,
            fmt::format("waits for {} ({})", record.title(allocation), status.empty() ? "just submitted" : status)};
}

// What the scheduler needs to know of a pool, to measure demand and to explain a wait. `outage` is why the backend
// does not answer, if it does not.
sched::PoolOffer offer_of(const pool::PoolRecord& record, const std::string& outage, bool is_shared) {
    const PoolSettings& settings = record.settings;
    const sched::PoolAnswer full{Reason::pool_full,
                                 fmt::format("pool {} is at max_workers ({})", settings.name, settings.max_workers)};
    sched::PoolOffer offer{.settings = settings,
                           .vacancies = pool::vacancies(record),
                           .vacancies_once_resumed = pool::vacancies_once_resumed(record),
                           .beyond_those = answer_before_renting(record, outage, is_shared)};
    offer.when_full = record.paused ? offer.beyond_those : full;
    // Those that have started will join first, and then the oldest.
    std::vector<pool::Allocation> allocations = record.allocations;
    std::ranges::stable_partition(allocations, [](const auto& each) { return each.phase == pool::Phase::running; });
    for (const pool::Allocation& allocation : allocations) {
        if (allocation.is_live()) offer.live_workers.push_back(record.worker_name(allocation.number));
        if (!allocation.is_on_its_way()) continue;
        const bool may_have_failed = allocation.id.empty() && record.retry_at;
        offer.on_their_way.push_back(may_have_failed ? offer.beyond_those : answer_for(record, allocation));
    }
    return offer;
}

}  // namespace

void Pools::load() {
    for (const auto& [name, record] : store().records("pool"))
        pools_[name].record = from_json<pool::PoolRecord>(record);
    follow_config();
}

void Pools::follow_config() {
    for (auto& [name, pool] : pools_) pool.record.retired = true;
    for (const PoolSettings& settings : config().pools) pool::take_settings(pools_[settings.name].record, settings);
    publish();
}

void Pools::save(const pool::PoolRecord& record) {
    store().put_record("pool", record.settings.name, to_compact_json(record));
    publish();
}

// Tells the scheduler what the pools could rent, and the roster how their workers stand.
void Pools::publish() {
    const auto& order = config().pools;
    std::vector<sched::PoolOffer> offers;
    for (const PoolSettings& settings : order) {
        const Pool& pool = pools_.at(settings.name);
        offers.push_back(offer_of(pool.record, pool.outage, config().policy.shared));
    }
    shared().scheduler.set_pool_offers(std::move(offers), identity().machine);
    for (const auto& [worker, entry] : roster_.workers()) {
        const auto [record, allocation] = allocation_of(worker);
        if (record == nullptr) continue;
        const PoolSettings& settings = record->settings;
        const auto position = std::ranges::find(order, settings.name, &PoolSettings::name) - order.begin();
        roster_.set_rented_standing(worker, {{.tier = static_cast<int>(position) + 1,
                                              .choice = settings.worker_choice,
                                              .min_remaining = settings.least_remaining(),
                                              .usable_time = settings.usable_time()},
                                             allocation != nullptr && (record->retired || allocation->is_leaving()),
                                             allocation != nullptr && allocation->awaits_others});
    }
}

std::optional<size_t> Pools::place_in_demand(const std::string& name) const {
    const auto& order = config().pools;
    const auto position = std::ranges::find(order, name, &PoolSettings::name);
    if (position == order.end() || is_stopping() || !scheduler().has_waiting_jobs()) return std::nullopt;
    return static_cast<size_t>(position - order.begin());
}

pool::Need Pools::demand_on(const std::string& name) const {
    const auto index = place_in_demand(name);
    if (!index) return {};
    const sched::Demand& demand = scheduler().demand(now());
    return {demand.workers.at(*index), demand.gangs.at(*index), demand.top_ups.at(*index)};
}

int Pools::demand_once_resumed(const std::string& name) const {
    const auto index = place_in_demand(name);
    return index ? scheduler().demand(now(), index).workers.at(*index) : 0;
}

void Pools::record_failure(pool::PoolRecord& record, const std::string& message, bool after_joining) {
    pool::record_failure(record, message, after_joining, now());
    record_event(
        {.kind = record.paused ? "pool_paused" : "pool_failure", .detail = record.settings.name + ": " + message});
}

bool Pools::has_work(const Pool& pool) const {
    const pool::PoolRecord& record = pool.record;
    const bool may_rent =
        !is_stopping() && !record.paused && (scheduler().has_waiting_jobs() || record.settings.min_workers > 0);
    return !pool.busy && (!record.allocations.empty() || record.retired || may_rent);
}

Time Pools::poll_due_at(const Pool& pool) const {
    return pool.polled_at > now() ? now() : pool.polled_at + pool.record.settings.tick;
}

void Pools::poll() {
    for (auto& [name, pool] : pools_) {
        if (!has_work(pool) || poll_due_at(pool) > now()) continue;
        pool.polled_at = now();
        const pool::PoolRecord& record = pool.record;
        if (record.allocations.empty() && !record.retired) {
            if (record.retry_at > now() || (record.settings.min_workers == 0 && demand_on(name).workers == 0)) continue;
        }
        pool.busy = true;
        shared().outbox.pool_calls.push_back({record.settings});
    }
}

std::optional<Time> Pools::next_poll() const {
    std::optional<Time> next;
    for (const auto& [name, pool] : pools_) {
        if (has_work(pool)) next = std::min(next.value_or(Time::max()), poll_due_at(pool));
    }
    return next;
}

void Pools::record_departure(pool::PoolRecord& record, const pool::Departure& departure,
                             const std::string& last_output) {
    const pool::Allocation& allocation = departure.allocation;
    const std::string& name = record.settings.name;
    const std::string worker = record.worker_name(allocation.number);
    if (roster_.workers().contains(worker) && record_of(worker) == &record) {
        const auto cause = departure.fate == pool::Fate::out_of_time ? StopCause::allocation_end : StopCause::shutdown;
        roster_.remove(worker, {.ending = Ending::lost, .stopped = cause, .detail = departure.cause});
    }
    if (departure.fate == pool::Fate::failed) {
        const std::string when = allocation.joined ? "" : " before its worker joined";
        record_failure(record, departure.cause + when + (last_output.empty() ? "" : ": " + last_output),
                       allocation.joined);
    } else if (!allocation.id.empty()) {
        record_event({.kind = "pool_returned", .detail = name + ": " + departure.cause});
    }
    shared().outbox.departed_allocations.emplace_back(name, allocation.number);
}

void Pools::give_back_latecomers(pool::PoolRecord& record, const std::function<std::string(int64_t)>& output_of) {
    for (pool::Allocation& allocation : record.allocations) {
        if (allocation.joined || allocation.is_leaving() || allocation.seen_running_for <= record.settings.join_timeout)
            continue;
        allocation.giving_back = true;
        const std::string output = output_of(allocation.number);
        record_failure(record,
                       fmt::format("{} ran for {} but its worker did not join{}", record.title(allocation),
                                   format_duration(record.settings.join_timeout),
                                   output.empty() ? " (" + allocation.status + ")" : ": " + output),
                       false);
    }
}

void Pools::take_listing(const std::string& name, const pool::Listing& listing,
                         const std::map<int64_t, std::string>& last_output) {
    Pool& pool = pools_.at(name);
    pool::PoolRecord& record = pool.record;
    pool.busy = false;
    pool.outage = listing.trouble ? listing.trouble->message : "";
    if (listing.trouble) return publish();

    std::set<int64_t> connected;
    for (const auto& [worker, entry] : roster_.workers()) {
        if (entry.record.spec.pool == name && roster_.is_connected(worker))
            connected.insert(record.number_of(worker).value_or(0));
    }
    const auto output_of = [&](int64_t number) { return last_output.contains(number) ? last_output.at(number) : ""; };
    for (const auto& departure : pool::observe(record, listing.allocations, connected, now()))
        record_departure(record, departure, output_of(departure.allocation.number));
    give_back_latecomers(record, output_of);
    if (record.retired && record.allocations.empty()) {
        store().remove_record("pool", name);
        pools_.erase(name);
        return;
    }
    pool.has_fresh_listing = true;
    publish();
}

void Pools::plan() {
    for (auto& [name, pool] : pools_) {
        if (!std::exchange(pool.has_fresh_listing, false)) continue;
        place_orders(pool);
        save(pool.record);
    }
}

void Pools::place_orders(Pool& pool) {
    pool::PoolRecord& record = pool.record;
    const std::string& name = record.settings.name;
    const int64_t next_number = to_integer(store().record("server", "next_allocation").value_or("")).value_or(1);
    // While the server stops, not even min_workers is kept.
    const int kept = std::exchange(record.settings.min_workers, is_stopping() ? 0 : record.settings.min_workers);
    pool::Orders orders = pool::plan(record, demand_on(name), next_number, now());
    record.settings.min_workers = kept;
    if (orders.empty()) return;
    if (orders.new_count > 0) {
        store().put_record("server", "next_allocation", std::to_string(next_number + orders.new_count));
        if (record.passing_troubles == 0)
            record_event({.kind = "pool_renting", .detail = name + ": " + counted(orders.new_count, "worker")});
    }
    pool.busy = true;
    shared().outbox.pool_calls.push_back({record.settings, std::move(orders)});
}

void Pools::take_results(const std::string& name, const pool::Orders& orders, const pool::Results& results) {
    Pool& pool = pools_.at(name);
    pool.busy = false;
    const bool was_troubled = pool.record.passing_troubles > 0;
    pool::record_results(pool.record, orders, results, now());
    if (results.cancel_trouble) pool.outage = results.cancel_trouble->message;
    // An outage may last for days, so only its start is recorded.
    if (const auto& trouble = results.submitted.trouble; trouble && !(trouble->passing && was_troubled))
        record_event(
            {.kind = pool.record.paused ? "pool_paused" : "pool_failure", .detail = name + ": " + trouble->message});
    save(pool.record);
}

void Pools::resume(const Caller& caller, const std::string& name) {
    require_admin(caller, "resume a pool");
    const auto pool = pools_.find(name);
    if (pool == pools_.end()) fail(Fault::no_such_pool, "there is no pool named '{}'; `berth pools` lists them", name);
    pool::clear_failures(pool->second.record);
    save(pool->second.record);
    record_event({caller.user, "pool_resumed", name});
}

void Pools::give_back_allocations() {
    for (auto& [name, pool] : pools_) {
        for (pool::Allocation& allocation : pool.record.allocations) allocation.giving_back = true;
        pool.polled_at = {};
        save(pool.record);
    }
}

}  // namespace berth::core
