#pragma once

#include <map>
#include <set>

#include "chance.h"
#include "pool/backend.h"

namespace berth::testing {

// A Slurm whose commands, while it is unwell, are rejected, fail, or time out whether or not they worked.
class FakeCluster : public pool::Backend {
public:
    explicit FakeCluster(Chance& chance) : chance_(chance) {}

    pool::Submitted submit(int64_t first, int count) override {
        pool::Submitted submitted;
        for (int64_t number = first; number < first + count; ++number) {
            if (falters()) return {submitted.ids, pool::Trouble{"it did not arrive", chance_.one_in(2)}};
            submitted_twice = submitted_twice || allocations.contains(number);
            allocations[number] = {number, std::to_string(number)};
            if (falters()) return {submitted.ids, pool::Trouble{"its answer was lost", true}};
            submitted.ids.push_back(std::to_string(number));
        }
        return submitted;
    }

    pool::Submitted submit_together(int64_t first, int count) override {
        if (falters()) return {{}, pool::Trouble{"it did not arrive", chance_.one_in(2)}};
        for (int64_t number = first; number < first + count; ++number) {
            submitted_twice = submitted_twice || allocations.contains(number);
            allocations[number] = {number, std::to_string(first)};
        }
        if (falters()) return {{}, pool::Trouble{"its answer was lost", true}};
        return {Strings(static_cast<size_t>(count), std::to_string(first))};
    }

    pool::Listing list() override {
        if (falters()) return {.trouble = pool::Trouble{"no answer", true}};
        pool::Listing listing;
        for (const auto& [number, allocation] : allocations) {
            if (allocation.phase == pool::Phase::ended && chance_.one_in(3)) forgotten_.insert(number);
            if (!forgotten_.contains(number)) listing.allocations.push_back(allocation);
        }
        return listing;
    }

    std::optional<pool::Trouble> cancel(const Strings& ids, bool only_pending) override {
        for (const std::string& id : ids) {
            if (falters()) return pool::Trouble{"no answer", true};
            const pool::Listed& allocation = allocations.at(std::stoll(id));
            const bool runs = allocation.phase == pool::Phase::running;
            if (runs && !only_pending) cancelled_while_running.insert(id);
            if (!runs || !only_pending) end(allocation.number, pool::Fate::taken_away);
        }
        return std::nullopt;
    }

    // The workers of the allocation that this one is in.
    std::vector<int64_t> numbers_with(int64_t number) const {
        std::vector<int64_t> numbers;
        for (const auto& [other, allocation] : allocations) {
            if (allocation.id == allocations.at(number).id) numbers.push_back(other);
        }
        return numbers;
    }

    void end(int64_t number, pool::Fate fate) {
        for (const int64_t each : numbers_with(number)) {
            pool::Listed& allocation = allocations.at(each);
            if (std::exchange(allocation.phase, pool::Phase::ended) != pool::Phase::ended) allocation.fate = fate;
        }
    }

    // An allocation ends with its last worker.
    void note_exit(int64_t number) {
        exited.insert(number);
        if (std::ranges::all_of(numbers_with(number), [&](int64_t each) { return exited.contains(each); }))
            end(number, pool::Fate::completed);
    }

    std::vector<int64_t> numbers_in(pool::Phase phase) const {
        std::vector<int64_t> numbers;
        for (const auto& [number, allocation] : allocations) {
            if (allocation.phase == phase) numbers.push_back(number);
        }
        return numbers;
    }

    size_t in_use() const { return numbers_in(pool::Phase::pending).size() + numbers_in(pool::Phase::running).size(); }

    std::map<int64_t, pool::Listed> allocations;
    std::set<std::string> cancelled_while_running;
    std::set<int64_t> exited;
    bool submitted_twice = false;
    bool is_unwell = false;

private:
    bool falters() { return is_unwell && chance_.one_in(3); }

    Chance& chance_;
    std::set<int64_t> forgotten_;
};

}  // namespace berth::testing
