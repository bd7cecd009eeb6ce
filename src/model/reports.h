// The history of an attempt's results: each object that it has written to $BERTH_RESULTS, with its number.
//
// Its size is bounded. The keeper alone sees every report, so it alone says which are spared from thinning. The worker
// and the server only follow it.
#pragma once

#include <map>

#include "model/results.h"

namespace berth {

struct Report {
    int64_t number = 0;  // It counts from 1 within an attempt.
    std::string json;
};
BOOST_DESCRIBE_STRUCT(Report, (), (number, json))

// The reports that are spared from thinning may take as much again.
constexpr Bytes largest_history = mebibyte;
constexpr size_t most_followed_keys = 1000;

// Beyond the size above it keeps every second report, then every fourth, and so on. It always keeps the first, the
// latest and the spared.
struct Reports {
    std::vector<Report> reports;
    int64_t stride = 1;
    std::vector<int64_t> spared;  // Of these numbers, an earlier one counts for more if there is no room for all.

    // Those that it has already are passed over.
    void add(const Reports& later);
    Reports after(int64_t number) const;
    int64_t latest() const { return reports.empty() ? 0 : reports.back().number; }
};
BOOST_DESCRIBE_STRUCT(Reports, (), (reports, stride, spared))

// Finds the reports in which each key has its least, its greatest and its last value.
class Landmarks {
public:
    struct Extreme {
        double value = 0;
        int64_t report = 0;  // It is 0 until the key has had a finite number. Of equal values, the first counts.
    };
    struct OfKey {
        std::string key;
        Extreme least;
        Extreme greatest;
        int64_t last = 0;
    };

    void take(int64_t report, const std::vector<ResultValue>& values);

    // Both are in the order in which the keys have appeared.
    const std::vector<OfKey>& by_key() const { return by_key_; }
    std::vector<int64_t> reports() const;

private:
    std::vector<OfKey> by_key_;
    std::map<std::string, size_t> places_;
};

}  // namespace berth
