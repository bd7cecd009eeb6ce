#include "pool/planner.h"

#include <map>
#include <numeric>

#include "base/json.h"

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
        if (newest->is_in_a_gang() || !newest->is_on_its_way() || newest->phase != Phase::pending ||
            newest->times_unlisted > 0)
            continue;
        newest->cancelling = true;
        --excess;
    }
}

// A gang that lacks a worker before it is complete will never be.
void give_back_broken_gangs(PoolRecord& record) {
    for (Allocation& allocation : record.allocations) {
        if (!allocation.awaits_others) continue;
        const auto members = record.members_of(allocation.gang);
        const auto is_gone = [](const Allocation& each) { return each.left || each.giving_back; };
        if (std::ssize(members) < allocation.gang.size() || std::ranges::any_of(members, is_gone))
            allocation.giving_back = true;
    }
}

// Sets the gangs that are on their way, the oldest first, against those that are needed, and returns the needs that are
// left. One that nobody needs is cancelled whole, unless it has started. Its workers then count as `spare`.
std::vector<int> match_gangs(PoolRecord& record, std::vector<int> needed, int& spare) {
    for (const Allocation& first : record.allocations) {
        if (first.number != first.gang.first || !first.is_on_its_way()) continue;
        const auto members = record.members_of(first.gang);
        const bool has_started = std::ranges::any_of(
            members, [](const Allocation& each) { return each.joined || each.phase > Phase::pending; });
        const auto size = static_cast<int>(first.gang.size());
        const auto match =
            std::ranges::find_if(needed, [&](int each) { return has_started ? each <= size : each == size; });
        if (match != needed.end()) {
            needed.erase(match);
        } else if (has_started) {
            spare += size;
        } else if (first.phase == Phase::pending && first.times_unlisted == 0) {
            for (Allocation& member : members) member.cancelling = true;
        }
    }
    return needed;
}

void choose_new(const PoolRecord& record, const std::vector<int>& gangs, int singles, Orders& orders) {
    if (record.paused || (record.retry_at && count_where(record, &Allocation::is_on_its_way) > 0)) return;
    const int below_cap = record.settings.max_workers - static_cast<int>(record.allocations.size());
    // After a failure, one order goes ahead to see whether things have mended.
    int orders_left = record.retry_at ? 1 : most_new_at_once;
    for (const int size : gangs) {
        if (orders_left == 0 || orders.new_count + size > below_cap) continue;
        orders.new_gangs.push_back(size);
        orders.new_count += size;
        --orders_left;
    }
    orders.new_count += std::clamp(std::min(singles, below_cap - orders.new_count), 0, orders_left);
}

// An allocation of several nodes is ended only once none of its workers is of use.
void order_ends(const PoolRecord& record, Orders& orders) {
    for (const Allocation& allocation : record.allocations) {
        if (allocation.id.empty() || allocation.phase == Phase::ending) continue;
        if (!allocation.giving_back && !allocation.cancelling) continue;
        const auto keeps_it = [&](const Allocation& other) {
            return other.id == allocation.id && !other.is_given_up();
        };
        Strings& ids = allocation.giving_back ? orders.give_back : orders.cancel_if_pending;
        if (!contains(ids, allocation.id) && std::ranges::none_of(record.allocations, keeps_it))
            ids.push_back(allocation.id);
    }
}

void enter_new(PoolRecord& record, const Orders& orders, Time now) {
    for (int i = 0; i < orders.new_count; ++i)
        record.allocations.push_back({.number = orders.first_new + i, .submitted_at = now});
    for (IdRange gang{0, orders.first_new - 1}; const int size : orders.new_gangs) {
        gang = {gang.last + 1, gang.last + size};
        for (Allocation& member : record.members_of(gang)) {
            member.gang = gang;
            member.awaits_others = true;
        }
    }
}

auto kind_of_worker(const PoolSettings& pool) {
    return std::tie(pool.millicpus, pool.mem, pool.gpus, pool.setup, pool.image, pool.kube_context, pool.kube_namespace,
                    pool.pod_template_digest);
}

}  // namespace

void take_settings(PoolRecord& record, const PoolSettings& settings) {
    // New settings may well be the cure.
    if (to_compact_json(record.settings) != to_compact_json(settings)) clear_failures(record);
    const bool is_another_kind = kind_of_worker(record.settings) != kind_of_worker(settings);
    for (Allocation& allocation : record.allocations) allocation.outdated = allocation.outdated || is_another_kind;
    record.settings = settings;
    record.retired = false;
}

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

Orders plan(PoolRecord& record, const Need& need, int64_t next_number, Time now) {
    Orders orders{.first_new = next_number};
    give_back_broken_gangs(record);
    for (Allocation& allocation : record.allocations) {
        if (allocation.outdated && !allocation.joined) allocation.giving_back = true;
    }
    if (record.retired) {
        for (Allocation& allocation : record.allocations) allocation.giving_back = true;
    } else {
        const int wanted =
            std::max(need.workers, record.settings.min_workers - count_where(record, &Allocation::is_live));
        int coming =
            count_where(record, [](const Allocation& each) { return each.is_on_its_way() && !each.is_in_a_gang(); });
        const std::vector<int> gangs = match_gangs(record, need.gangs, coming);
        const int singles = wanted - std::accumulate(need.gangs.begin(), need.gangs.end(), 0) - coming;
        choose_cancels(record, -singles);
        if (record.retry_at <= now) choose_new(record, gangs, singles, orders);
    }
    order_ends(record, orders);
    enter_new(record, orders, now);
    return orders;
}

Results carry_out(const Orders& orders, Backend& backend) {
    Results results;
    if (!orders.give_back.empty()) results.cancel_trouble = backend.cancel(orders.give_back, false);
    if (!orders.cancel_if_pending.empty() && !results.cancel_trouble) {
        results.cancel_trouble = backend.cancel(orders.cancel_if_pending, true);
    }
    auto& [ids, trouble] = results.submitted;
    for (size_t i = 0; std::ssize(ids) < orders.new_count && !trouble; ++i) {
        const int64_t first = orders.first_new + std::ssize(ids);
        Submitted more = i < orders.new_gangs.size()
                             ? backend.submit_together(first, orders.new_gangs[i])
                             : backend.submit(first, orders.new_count - static_cast<int>(ids.size()));
        std::ranges::move(more.ids, std::back_inserter(ids));
        trouble = std::move(more.trouble);
    }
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
    if (std::exchange(allocation.joined, true)) return;
    const auto members = allocation.is_in_a_gang() ? record.members_of(allocation.gang) : std::span(&allocation, 1);
    if (std::ssize(members) < allocation.gang.size() || !std::ranges::all_of(members, &Allocation::joined)) return;
    for (Allocation& member : members) member.awaits_others = false;
    if (record.paused) return;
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
    return record.paused ? count_where(record, &Allocation::is_on_its_way) : vacancies_once_resumed(record);
}

int vacancies_once_resumed(const PoolRecord& record) {
    return std::max(0, record.settings.max_workers - count_where(record, &Allocation::is_live));
}

}  // namespace berth::pool
