// What a job writes to $BERTH_RESULTS: JSON objects, one after another, in which a key's last value counts.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>

#include "base/text.h"
#include "base/units.h"

namespace berth {

constexpr Bytes largest_results = mebibyte;
// Its name in the checkpoint directory, which ranks may share. Only the results of rank 0 are kept.
inline std::string results_file(int rank) {
    return rank == 0 ? ".berth-results.json" : ".berth-results-" + std::to_string(rank) + ".json";
}

// Python writes these for what is no finite number. They are no JSON, so berth keeps them as strings.
constexpr std::array<std::string_view, 3> special_numbers{"NaN", "Infinity", "-Infinity"};

struct Results {
    std::string json;              // one object, or empty if there was none
    Strings objects;               // Each is as it was written.
    size_t length_read = 0;        // The last of them ends there.
    std::string trouble;           // with the first part that had to be passed over
    size_t trouble_at = SIZE_MAX;  // That part begins there.
};

// A list of objects counts as those objects.
Results parse_results(std::string_view text, bool lacks_its_start = false);

// One value of an object. One in a nested object has a key like val.loss.
struct ResultValue {
    std::string key;
    std::string text;              // A string is here without its quotes.
    std::optional<double> number;  // A string can be one too, as "NaN" is.
    bool is_string = false;
};

// It leaves out those that are null.
std::vector<ResultValue> values_of_results(const std::string& object);
Strings result_keys_of(const std::string& object);

// The same object with only the values whose keys are wanted.
std::string results_with(const std::string& object, const std::function<bool(const std::string& key)>& is_wanted);

}  // namespace berth
