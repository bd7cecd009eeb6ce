#include "model/reports.h"

#include <cmath>
#include <set>

namespace berth {
namespace {

Bytes room_taken_by(const Report& report) {
    return std::ssize(report.json) + 16;
}

std::set<int64_t> spared_that_fit(const Reports& history) {
    std::set<int64_t> numbers;
    Bytes room = largest_history;
    for (const int64_t number : history.spared) {
        const auto report = std::ranges::lower_bound(history.reports, number, {}, &Report::number);
        if (report == history.reports.end() || report->number != number || room_taken_by(*report) > room) continue;
        if (numbers.insert(number).second) room -= room_taken_by(*report);
    }
    return numbers;
}

}  // namespace

void Reports::add(const Reports& later) {
    if (later.latest() <= latest()) return;
    std::ranges::move(later.after(latest()).reports, std::back_inserter(reports));
    spared = later.spared;
    const std::set<int64_t> exempt = spared_that_fit(*this);
    const auto is_in_step = [this](const Report& report) { return (report.number - 1) % stride == 0; };
    for (stride = std::max(stride, later.stride); stride < latest(); stride *= 2) {
        Bytes size = 0;
        for (const Report& report : reports) size += is_in_step(report) ? room_taken_by(report) : 0;
        if (size <= largest_history) break;
    }
    std::erase_if(reports, [&, last = latest()](const Report& report) {
        return !is_in_step(report) && report.number != last && !exempt.contains(report.number);
    });
    std::erase_if(spared, [&](int64_t number) { return !exempt.contains(number); });
}

Reports Reports::after(int64_t number) const {
    return {{std::ranges::upper_bound(reports, number, {}, &Report::number), reports.end()}, stride, spared};
}

void Landmarks::take(int64_t report, const std::vector<ResultValue>& values) {
    for (const ResultValue& value : values) {
        if (by_key_.size() == most_followed_keys && !places_.contains(value.key)) continue;
        const auto [place, is_new] = places_.try_emplace(value.key, by_key_.size());
        OfKey& marks = is_new ? by_key_.emplace_back(OfKey{value.key}) : by_key_[place->second];
        marks.last = report;
        if (!value.number || !std::isfinite(*value.number)) continue;
        if (marks.least.report == 0 || *value.number < marks.least.value) marks.least = {*value.number, report};
        if (marks.greatest.report == 0 || *value.number > marks.greatest.value)
            marks.greatest = {*value.number, report};
    }
}

std::vector<int64_t> Landmarks::reports() const {
    std::vector<int64_t> numbers;
    std::set<int64_t> seen{0};
    for (const OfKey& marks : by_key_) {
        for (const int64_t number : {marks.least.report, marks.greatest.report, marks.last}) {
            if (seen.insert(number).second) numbers.push_back(number);
        }
    }
    return numbers;
}

}  // namespace berth
