#include "pool/planner.h"

#include <map>

namespace berth::pool {
namespace {

constexpr int failures_until_pause = 5;
constexpr Duration longest_backoff = 10min;

// A submit that timed out can still arrive just after a listing, so one miss proves nothing.
constexpr int misses_until_gone = 2;

// Keeps one round short, and an array within Slurm's default MaxArraySize.
constexpr int most_new_at_once = 200;

template <class Predicate>
int count_where(const PoolRecord& record, const Predicate& predicate) {
    return static_cast<int>(std::ranges::count_if(record.allocations, predicate));
}

Allocation& find_or_adopt(PoolRecord& record, int64_t number, Time now) {
    if (Allocation* known = record.find(number)) return *known;
    const auto place = std::ranges::upper_bound(record.allocations, number, {}, &Allocation::number);
    return *record.allocations.insert(place, {.number = number, .submitted_at = now});
}

void update(Allocation& allocation, const Listed& listed, Duration tick) {
    const bool still_runs = allocation.phase == Phase::running && listed.phase == Phase::running;
    allocation.seen_running_for = still_runs ? allocation.seen_running_for + tick : 0s;
    allocation.id = listed.id;
    allocation.phase = listed.phase;
    allocation.status = listed.status;
    allocation.times_unlisted = 0;
    if (std::exchange(allocation.cancel_done, false) && listed.phase == Phase::running) allocation.cancelling = false;
}

std::optional<Departure> departure_of(const PoolRecord& record, Allocation& allocation, const Listed* listed) {
    if (listed != nullptr) {
        if (listed->phase != Phase::ended) return std::nullopt;
        Departure departure{allocation, listed->fate,
                            fmt::format("{} ended ({})", record.title(allocation), listed->status)};
        if (!allocation.joined && listed->fate == Fate::completed) departure.fate = Fate::failed;
        return departure;
    }
    const bool was_leaving = allocation.is_leaving() && !allocation.id.empty();
    ++allocation.times_unlisted;
    if (allocation.times_unlisted < misses_until_gone && !was_leaving) return std::nullopt;
    // One that was never accepted has been counted when its submit failed.
    const bool is_failure = !allocation.joined && !allocation.id.empty();
    return Departure{allocation, is_failure ? Fate::failed : Fate::taken_away, record.title(allocation) + " is gone"};
}

void back_off(PoolRecord& record, const std::string& message, Time now) {
    record.error = message;
    record.retry_at =
        now + std::min(record.settings.tick * (1 << std::min(record.failures + record.passing_troubles, 16)),
                       longest_backoff);
}

void choose_cancels(PoolRecord& record, int excess) {
    for (auto newest = record.allocations.rbegin(); newest != record.allocations.rend() && excess > 0; ++newest) {
        if (!newest->is_on_its_way() || newest->phase != Phase::pending || newest->times_unlisted > 0) continue;
        newest->cancelling = true;
        --excess;
    }
}

int how_many_to_add(const PoolRecord& record, int missing, Time now) {
    if (record.paused || record.retry_at > now) return 0;
    // After a failure, one worker goes ahead to see whether things have mended.
    if (record.retry_at) missing = count_where(record, &Allocation::is_on_its_way) == 0 ? 1 : 0;
    const int below_cap = record.settings.max_workers - static_cast<int>(record.allocations.size());
    return std::clamp(std::min(missing, below_cap), 0, most_new_at_once);
}

}  // namespace

std::vector<Departure> observe(PoolRecord& record, const std::vector<Listed>& listing,
                               const std::set<int64_t>& connected, Time now) {
    std::map<int64_t, const Listed*> by_number;
    for (const Listed& listed : listing) {
        if (listed.phase == Phase::ended && by_number.contains(listed.number)) continue;
        by_number[listed.number] = &listed;
        if (listed.phase != Phase::ended)
            update(find_or_adopt(record, listed.number, now), listed, record.settings.tick);
    }
    std::vector<Departure> departures;
    for (Allocation& allocation : record.allocations) {
        if (connected.contains(allocation.number)) continue;
        const auto listed = by_number.find(allocation.number);
        if (auto departure = departure_of(record, allocation, listed == by_number.end() ? nullptr : listed->second)) {
            if (allocation.cancelling || allocation.giving_back || allocation.left) {
                if (departure->fate == Fate::failed) departure->fate = Fate::taken_away;
            }
            departures.push_back(std::move(*departure));
        }
    }
    for (const Departure& departure : departures) {
        std::erase_if(record.allocations,
                      [&](const Allocation& each) { return each.number == departure.allocation.number; });
    }
    return departures;
}

Orders plan(PoolRecord& record, int demand, int64_t next_number, Time now) {
    Orders orders{.first_new = next_number};
    const int wanted = std::max(demand, record.settings.min_workers - count_where(record, &Allocation::is_live));
    const int missing = wanted - count_where(record, &Allocation::is_on_its_way);
    if (record.retired) {
        for (Allocation& allocation : record.allocations) allocation.giving_back = true;
    } else if (missing > 0) {
        orders.new_count = how_many_to_add(record, missing, now);
    } else {
        choose_cancels(record, -missing);
    }
    for (const Allocation& allocation : record.allocations) {
        if (allocation.id.empty() || allocation.phase == Phase::ending) continue;
        if (allocation.giving_back) {
            orders.give_back.push_back(allocation.id);
        } else if (allocation.cancelling) {
            orders.cancel_if_pending.push_back(allocation.id);
        }
    }
    for (int i = 0; i < orders.new_count; ++i)
        record.allocations.push_back({.number = next_number + i, .submitted_at = now});
    return orders;
}

Results carry_out(const Orders& orders, Backend& backend) {
    Results results;
    if (!orders.give_back.empty()) results.cancel_trouble = backend.cancel(orders.give_back, false);
    if (!orders.cancel_if_pending.empty() && !results.cancel_trouble) {
        results.cancel_trouble = backend.cancel(orders.cancel_if_pending, true);
    }
    if (orders.new_count > 0) results.submitted = backend.submit(orders.first_new, orders.new_count);
    return results;
}

void record_results(PoolRecord& record, const Orders& orders, const Results& results, Time now) {
    const auto& [ids, trouble] = results.submitted;
    for (Allocation& allocation : record.allocations) {
        allocation.cancel_done = !results.cancel_trouble && contains(orders.cancel_if_pending, allocation.id);
        const int64_t index = allocation.number - orders.first_new;
        if (index >= 0 && index < std::ssize(ids)) allocation.id = ids[static_cast<size_t>(index)];
    }
    if (!trouble && !ids.empty()) record.passing_troubles = 0;
    if (!trouble) return;
    if (trouble->passing) {
        back_off(record, trouble->message, now);
        record.passing_troubles = std::min(record.passing_troubles + 1, 4);
        return;
    }
    std::erase_if(record.allocations, [&](const Allocation& each) {
        return each.number >= orders.first_new + std::ssize(ids) && !each.joined;
    });
    record_failure(record, trouble->message, false, now);
}

void record_failure(PoolRecord& record, const std::string& message, bool after_joining, Time now) {
    if (record.retry_at <= now) ++record.failures;  // workers that fail together count once
    record.last_failure_was_after_joining = after_joining;
    record.paused = record.paused || record.failures >= failures_until_pause;
    back_off(record, message, now);
}

void record_join(PoolRecord& record, int64_t number, Time now) {
    Allocation& allocation = find_or_adopt(record, number, now);
    if (std::exchange(allocation.joined, true) || record.paused) return;
    // Joining proves nothing about workers that fail afterwards, so their count stands.
    const int standing_failures = record.last_failure_was_after_joining ? record.failures : 0;
    clear_failures(record);
    record.failures = standing_failures;
}

void clear_failures(PoolRecord& record) {
    record.passing_troubles = 0;
    record.failures = 0;
    record.paused = false;
    record.retry_at.reset();
    record.error.clear();
}

int vacancies(const PoolRecord& record) {
    if (record.paused) return count_where(record, &Allocation::is_on_its_way);
    return std::max(0, record.settings.max_workers - count_where(record, &Allocation::is_live));
}

}  // namespace berth::pool
