#include "base/ids.h"

#include "base/error.h"
#include "base/text.h"

namespace berth {

IdRanges normalised(IdRanges ranges) {
    std::ranges::sort(ranges, {}, &IdRange::first);
    IdRanges merged;
    for (const IdRange range : ranges) {
        if (!merged.empty() && range.first <= merged.back().last + 1) {
            merged.back().last = std::max(merged.back().last, range.last);
        } else {
            merged.push_back(range);
        }
    }
    return merged;
}

IdRanges ranges_of(const std::vector<JobId>& ids) {
    IdRanges ranges;
    for (const JobId id : ids) ranges.push_back(IdRange::only(id));
    return normalised(std::move(ranges));
}

int64_t count_ids(const IdRanges& ranges) {
    int64_t count = 0;
    for (const IdRange range : ranges) count += range.size();
    return count;
}

IdRanges parse_ids(std::string_view text) {
    if (text.size() > 2'000'000) fail(Fault::too_large, "the list of ids is over the limit of 2,000,000 characters");
    IdRanges ranges;
    for (const std::string_view piece : split(text, ",; \t\n")) {
        const size_t dash = piece.find('-');
        const auto first = to_integer(piece.substr(0, dash));
        const auto last = dash == std::string_view::npos ? first : to_integer(piece.substr(dash + 1));
        if (!first || !last || *first < 1 || *last < 1 || std::max(*first, *last) > last_possible_id) {
            fail(Fault::usage, "'{}' is not a job id; write ids like 7, 7-12 or 3,7-9", piece);
        }
        if (*first > *last) fail(Fault::usage, "the range '{}' runs backwards; write {}-{}", piece, *last, *first);
        ranges.push_back({*first, *last});
    }
    if (ranges.empty()) fail(Fault::usage, "no job id was given; write ids like 7, 7-12 or 3,7-9");
    return normalised(std::move(ranges));
}

std::string format_ids(const IdRanges& ranges) {
    Strings pieces;
    for (const auto& [first, last] : ranges) {
        pieces.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
    }
    return join(pieces, ",");
}

std::string name_jobs(const IdRanges& ranges) {
    const IdRanges shown(ranges.begin(), ranges.begin() + std::min<ptrdiff_t>(std::ssize(ranges), 8));
    const int64_t hidden = count_ids(ranges) - count_ids(shown);
    return fmt::format("{} {}{}", count_ids(ranges) == 1 ? "job" : "jobs", format_ids(shown),
                       hidden > 0 ? fmt::format(" and {} more", hidden) : "");
}

}  // namespace berth
