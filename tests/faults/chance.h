#pragma once

#include <iterator>
#include <random>

namespace berth::testing {

// The simulation's only source of randomness. It uses no distribution of the library's, so a seed means the same
// anywhere.
class Chance {
public:
    explicit Chance(uint64_t seed) : random_(seed) {}

    int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % static_cast<uint64_t>(limit)); }
    bool one_in(int count) { return below(count) == 0; }

    template <class Range>
    auto& among(Range& range) {
        return *std::next(range.begin(), below(std::ssize(range)));
    }

private:
    std::mt19937_64 random_;
};

}  // namespace berth::testing
