// What a job writes to $BERTH_RESULTS: JSON objects, one after another, in which a key's last value counts.
#pragma once

#include <string>
#include <string_view>

#include "base/units.h"

namespace berth {

constexpr Bytes largest_results = mebibyte;
constexpr const char* results_file = ".berth-results.json";  // in the job's checkpoint directory

struct Results {
    std::string json;     // one object, or empty if there was none
    std::string trouble;  // with the first part that had to be passed over
};

// Python's NaN, Infinity and -Infinity are no JSON, so they become strings.
Results parse_results(std::string_view text);

}  // namespace berth
