// What the pools hear of the workers that they have rented.
#include "server/core/pools/pools.h"

#include <numeric>

namespace berth::core {
namespace {

std::string describe_size(const WorkerSpec& spec) {
    const std::string cards = spec.cards.empty() ? "no cards"
                                                 : fmt::format("{} x {} with {}", spec.cards.size(),
                                                               spec.cards[0].model, format_size(spec.cards[0].vram));
    return fmt::format("{} CPUs, {} of memory and {}", format_cpus(spec.millicpus), format_size(spec.mem), cards);
}

// A worker that is alone is of no use to a gang, whatever its shape.
bool is_needed_again(const pool::Need& need, const pool::Allocation& allocation) {
    return need.workers > std::accumulate(need.gangs.begin(), need.gangs.end(), need.top_up) ||
           contains(need.gangs, allocation.gang.size());
}

}  // namespace

const pool::PoolRecord* Pools::record_of(const std::string& worker) const {
    const auto pool = pools_.find(roster_.at(worker).record.spec.pool);
    return pool == pools_.end() ? nullptr : &pool->second.record;
}

std::pair<pool::PoolRecord*, pool::Allocation*> Pools::allocation_of(const std::string& worker) {
    const auto pool = pools_.find(roster_.at(worker).record.spec.pool);
    if (pool == pools_.end()) return {};
    pool::PoolRecord& record = pool->second.record;
    return {&record, record.find(record.number_of(worker).value_or(0))};
}

std::optional<std::string> Pools::objection_to(const std::string& pool, const std::string& worker) const {
    const auto found = pools_.find(pool);
    if (found == pools_.end()) return fmt::format("pool {} is no longer in the config", pool);
    if (!found->second.record.number_of(worker))
        return fmt::format("this secret is only for the workers that pool {} rents", pool);
    return std::nullopt;
}

bool Pools::needs_worker(const std::string& worker) const {
    const WorkerEntry& entry = roster_.at(worker);
    const pool::PoolRecord* record = record_of(worker);
    if (record == nullptr || entry.record.is_drained(now()) || is_outdated(worker)) return false;
    const pool::Allocation* allocation = record->allocation_of(worker);
    if (allocation != nullptr && allocation->is_on_its_way()) return true;
    // One that is too near its end to take a job makes way for a new one.
    if (entry.ends_at && now() + record->settings.least_remaining() > *entry.ends_at) return false;
    // The workers of one allocation stay or go together, since all of its nodes are paid for until the last has gone.
    int others = 0;
    for (const pool::Allocation& each : record->allocations) {
        const bool is_own = allocation != nullptr && each.id == allocation->id;
        if (is_own && each.left) return false;
        others += !is_own && each.is_live() ? 1 : 0;
    }
    return others < record->settings.min_workers;
}

bool Pools::is_outdated(const std::string& worker) const {
    const pool::PoolRecord* record = record_of(worker);
    const pool::Allocation* allocation = record == nullptr ? nullptr : record->allocation_of(worker);
    return allocation != nullptr && allocation->outdated;
}

Strings Pools::workers_beside(const std::string& worker) const {
    const pool::PoolRecord* record = record_of(worker);
    const pool::Allocation* own = record == nullptr ? nullptr : record->allocation_of(worker);
    if (own == nullptr || !own->is_in_a_gang()) return {};
    Strings others;
    for (const pool::Allocation& other : record->allocations) {
        if (&other == own || other.id != own->id) continue;
        if (std::string name = record->worker_name(other.number); roster_.is_connected(name))
            others.push_back(std::move(name));
    }
    return others;
}

void Pools::note_joined(const std::string& worker) {
    pool::PoolRecord* record = allocation_of(worker).first;
    if (record == nullptr) return;
    pool::record_join(*record, record->number_of(worker).value(), now());
    save(*record);
}

void Pools::note_idle(const std::string& worker) {
    const auto [record, allocation] = allocation_of(worker);
    if (allocation == nullptr) return;
    const WorkerEntry& entry = roster_.at(worker);
    const WorkerSpec& spec = entry.record.spec;
    allocation->left = true;
    publish();
    if (const bool has_run_a_job = node(worker).last_chosen > 0; has_run_a_job) {
        if (!record->retry_at) record->failures = 0;
    } else if (entry.cards_wanted == true && !spec.driver_trouble.empty()) {
        record_failure(*record, fmt::format("on worker {}, {}", worker, spec.driver_trouble), true);
    } else if (!entry.record.draining && (!entry.record.downtime || entry.record.downtime->is_over(now())) &&
               !allocation->awaits_others && !allocation->outdated &&
               is_needed_again(demand_on(spec.pool), *allocation)) {
        // Renting the same again would go on for ever.
        record_failure(
            *record,
            fmt::format("worker {} could take none of the waiting jobs, so it is not of the pool's shape: it has {}",
                        worker, describe_size(spec)),
            true);
    }
    save(*record);
}

void Pools::note_leaving(const std::string& worker) {
    const auto [record, allocation] = allocation_of(worker);
    if (allocation == nullptr) return;
    allocation->left = true;
    save(*record);
}

void Pools::note_silent(const std::string& worker) {
    const auto [record, allocation] = allocation_of(worker);
    if (allocation == nullptr || allocation->giving_back) return;
    allocation->giving_back = true;
    save(*record);
}

std::string Pools::describe_host(const std::string& worker) const {
    const pool::PoolRecord* record = record_of(worker);
    const pool::Allocation* allocation = record == nullptr ? nullptr : record->allocation_of(worker);
    return allocation == nullptr ? "its machine" : fmt::format("its allocation ({})", record->title(*allocation));
}

}  // namespace berth::core
