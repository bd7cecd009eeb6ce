#pragma once

#include "server/core/fleet/roster.h"

namespace berth::core {

struct Pool {
    pool::PoolRecord record;  // the part that is stored
    bool busy = false;        // a call to its backend is under way
    bool has_fresh_listing = false;
    Time polled_at;
    std::string outage;  // why the last listing failed
};

// The pools that rent workers. Each goes round: poll() asks its backend for a listing, take_listing() squares the
// record with it, plan() orders what the queue needs, and take_results() records how that went.
// What the pools hear of their workers is in rented_workers.cpp.
class Pools : public Component {
public:
    Pools(Shared& shared, Roster& roster) : Component(shared), roster_(roster) {}

    // The workers must be known already.
    void load();
    void follow_config();

    const std::map<std::string, Pool>& all() const { return pools_; }

    pool::Need demand_on(const std::string& name) const;
    // How many workers a paused pool would ask for.
    int demand_once_resumed(const std::string& name) const;

    void poll();
    std::optional<Time> next_poll() const;

    // `last_output` is the end of what each allocation's worker wrote, by number.
    void take_listing(const std::string& name, const pool::Listing& listing,
                      const std::map<int64_t, std::string>& last_output);
    void plan();
    void take_results(const std::string& name, const pool::Orders& orders, const pool::Results& results);

    void resume(const Caller& caller, const std::string& name);
    void give_back_allocations();

    std::optional<std::string> objection_to(const std::string& pool, const std::string& worker) const;

    // Each of these does nothing, or says no, for a worker that is in no pool.
    bool needs_worker(const std::string& worker) const;
    bool is_outdated(const std::string& worker) const;
    Strings workers_beside(const std::string& worker) const;  // the connected others in its allocation
    void note_joined(const std::string& worker);
    void note_idle(const std::string& worker);
    void note_leaving(const std::string& worker);
    void note_silent(const std::string& worker);

    // "its allocation (Slurm job 812)", or "its machine".
    std::string describe_host(const std::string& worker) const;

private:
    // None if there can be no demand on it.
    std::optional<size_t> place_in_demand(const std::string& name) const;
    // Both are null for a worker that is in no pool.
    std::pair<pool::PoolRecord*, pool::Allocation*> allocation_of(const std::string& worker);
    const pool::PoolRecord* record_of(const std::string& worker) const;

    void save(const pool::PoolRecord& record);
    void publish();
    void record_failure(pool::PoolRecord& record, const std::string& message, bool after_joining);
    void record_departure(pool::PoolRecord& record, const pool::Departure& departure, const std::string& last_output);
    void give_back_latecomers(pool::PoolRecord& record, const std::function<std::string(int64_t)>& output_of);
    void place_orders(Pool& pool);
    bool has_work(const Pool& pool) const;
    Time poll_due_at(const Pool& pool) const;

    Roster& roster_;
    std::map<std::string, Pool> pools_;
};

}  // namespace berth::core
