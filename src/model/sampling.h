// The values in which the jobs of a submission differ, as they are asked for: listed, or drawn at random.
#pragma once

#include "model/batch.h"

namespace berth {

constexpr int64_t most_draws = 100'000;

struct SweepRequest {
    std::optional<int64_t> count;
    std::vector<SweepAxis> sweep;
    Strings sample;               // Each is like lr=loguniform(1e-5,1e-1).
    std::optional<int64_t> seed;  // Without it, the seed follows from the request's key.
};
BOOST_DESCRIBE_STRUCT(SweepRequest, (), (count, sweep, sample, seed))

// A request that is sent twice has the same key, and must draw the same values.
int64_t seed_of(const SweepRequest& request, const std::string& key);

// Turns `sample`, `count` and `seed` into the first axes of `sweep`. What one key draws does not depend on the others,
// and a larger count begins with the values of a smaller one.
void draw_samples(SweepRequest& request, const std::string& key);

}  // namespace berth
