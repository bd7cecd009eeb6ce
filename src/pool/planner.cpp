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
int count_where(const Books& books, const Predicate& predicate) {
    return static_cast<int>(std::ranges::count_if(books.allocations, predicate));
}

Allocation& find_or_adopt(Books& books, int64_t number, Time now) {
    if (Allocation* known = books.find(number)) return *known;
    const auto place = std::ranges::upper_bound(books.allocations, number, {}, &Allocation::number);
    return *books.allocations.insert(place, {.number = number, .submitted_at = now});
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

std::optional<Departure> departure_of(const Books& books, Allocation& allocation, const Listed* listed) {
    if (listed != nullptr) {
        if (listed->phase != Phase::ended) return std::nullopt;
        Departure departure{allocation, listed->fate,
                            fmt::format("{} ended ({})", books.title(allocation), listed->status)};
        if (!allocation.joined && listed->fate == Fate::completed) departure.fate = Fate::failed;
        return departure;
    }
    const bool was_leaving = allocation.is_leaving() && !allocation.id.empty();
    ++allocation.times_unlisted;
    if (allocation.times_unlisted < misses_until_gone && !was_leaving) return std::nullopt;
    // One that was never accepted has been counted when its submit failed.
    const bool is_failure = !allocation.joined && !allocation.id.empty();
    return Departure{allocation, is_failure ? Fate::failed : Fate::taken_away, books.title(allocation) + " is gone"};
}

void back_off(Books& books, const std::string& message, Time now) {
    books.error = message;
    books.retry_at = now + std::min(books.settings.tick * (1 << std::min(books.failures + books.passing_troubles, 16)),
                                    longest_backoff);
}

void choose_cancels(Books& books, int excess) {
    for (auto newest = books.allocations.rbegin(); newest != books.allocations.rend() && excess > 0; ++newest) {
        if (!newest->is_on_its_way() || newest->phase != Phase::pending || newest->times_unlisted > 0) continue;
        newest->cancelling = true;
        --excess;
    }
}

int how_many_to_add(const Books& books, int missing, Time now) {
    if (books.paused || books.retry_at > now) return 0;
    // After a failure, one worker goes ahead to see whether things have mended.
    if (books.retry_at) missing = count_where(books, &Allocation::is_on_its_way) == 0 ? 1 : 0;
    const int below_cap = books.settings.max_workers - static_cast<int>(books.allocations.size());
    return std::clamp(std::min(missing, below_cap), 0, most_new_at_once);
}

}  // namespace

std::vector<Departure> observe(Books& books, const std::vector<Listed>& listing, const std::set<int64_t>& connected,
                               Time now) {
    std::map<int64_t, const Listed*> by_number;
    for (const Listed& listed : listing) {
        if (listed.phase == Phase::ended && by_number.contains(listed.number)) continue;
        by_number[listed.number] = &listed;
        if (listed.phase != Phase::ended) update(find_or_adopt(books, listed.number, now), listed, books.settings.tick);
    }
    std::vector<Departure> departures;
    for (Allocation& allocation : books.allocations) {
        if (connected.contains(allocation.number)) continue;
        const auto listed = by_number.find(allocation.number);
        if (auto departure = departure_of(books, allocation, listed == by_number.end() ? nullptr : listed->second)) {
            if (allocation.cancelling || allocation.giving_back || allocation.left) {
                if (departure->fate == Fate::failed) departure->fate = Fate::taken_away;
            }
            departures.push_back(std::move(*departure));
        }
    }
    for (const Departure& departure : departures) {
        std::erase_if(books.allocations,
                      [&](const Allocation& each) { return each.number == departure.allocation.number; });
    }
    return departures;
}

Orders plan(Books& books, int demand, int64_t next_number, Time now) {
    Orders orders{.first_new = next_number};
    const int wanted = std::max(demand, books.settings.min_workers - count_where(books, &Allocation::is_live));
    const int missing = wanted - count_where(books, &Allocation::is_on_its_way);
    if (books.retired) {
        for (Allocation& allocation : books.allocations) allocation.giving_back = true;
    } else if (missing > 0) {
        orders.new_count = how_many_to_add(books, missing, now);
    } else {
        choose_cancels(books, -missing);
    }
    for (const Allocation& allocation : books.allocations) {
        if (allocation.id.empty() || allocation.phase == Phase::ending) continue;
        if (allocation.giving_back) {
            orders.give_back.push_back(allocation.id);
        } else if (allocation.cancelling) {
            orders.cancel_if_pending.push_back(allocation.id);
        }
    }
    for (int i = 0; i < orders.new_count; ++i)
        books.allocations.push_back({.number = next_number + i, .submitted_at = now});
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

void record_results(Books& books, const Orders& orders, const Results& results, Time now) {
    const auto& [ids, trouble] = results.submitted;
    for (Allocation& allocation : books.allocations) {
        allocation.cancel_done = !results.cancel_trouble && contains(orders.cancel_if_pending, allocation.id);
        const int64_t index = allocation.number - orders.first_new;
        if (index >= 0 && index < std::ssize(ids)) allocation.id = ids[static_cast<size_t>(index)];
    }
    if (!trouble && !ids.empty()) books.passing_troubles = 0;
    if (!trouble) return;
    if (trouble->passing) {
        back_off(books, trouble->message, now);
        books.passing_troubles = std::min(books.passing_troubles + 1, 4);
        return;
    }
    std::erase_if(books.allocations, [&](const Allocation& each) {
        return each.number >= orders.first_new + std::ssize(ids) && !each.joined;
    });
    record_failure(books, trouble->message, false, now);
}

void record_failure(Books& books, const std::string& message, bool after_joining, Time now) {
    if (books.retry_at <= now) ++books.failures;  // workers that fail together count once
    books.last_failure_was_after_joining = after_joining;
    books.paused = books.paused || books.failures >= failures_until_pause;
    back_off(books, message, now);
}

void record_join(Books& books, int64_t number, Time now) {
    Allocation& allocation = find_or_adopt(books, number, now);
    if (std::exchange(allocation.joined, true) || books.paused) return;
    // Joining proves nothing about workers that fail afterwards, so their count stands.
    const int standing_failures = books.last_failure_was_after_joining ? books.failures : 0;
    clear_failures(books);
    books.failures = standing_failures;
}

void clear_failures(Books& books) {
    books.passing_troubles = 0;
    books.failures = 0;
    books.paused = false;
    books.retry_at.reset();
    books.error.clear();
}

int vacancies(const Books& books) {
    if (books.paused) return count_where(books, &Allocation::is_on_its_way);
    return std::max(0, books.settings.max_workers - count_where(books, &Allocation::is_live));
}

}  // namespace berth::pool
