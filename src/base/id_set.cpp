#include "base/id_set.h"

namespace berth {

void IdSet::add(IdRange ids) {
    auto entry = first_by_last_.lower_bound(ids.first - 1);
    for (; entry != first_by_last_.end() && entry->second <= ids.last + 1; entry = first_by_last_.erase(entry)) {
        ids = {std::min(ids.first, entry->second), std::max(ids.last, entry->first)};
    }
    first_by_last_.emplace_hint(entry, ids.last, ids.first);
}

void IdSet::remove(IdRange ids) {
    auto entry = first_by_last_.lower_bound(ids.first);
    for (; entry != first_by_last_.end() && entry->second <= ids.last; entry = first_by_last_.erase(entry)) {
        if (entry->second < ids.first) first_by_last_.emplace(ids.first - 1, entry->second);
        if (entry->first > ids.last) {
            entry->second = ids.last + 1;
            break;
        }
    }
}

bool IdSet::overlaps(IdRange ids) const {
    const auto entry = first_by_last_.lower_bound(ids.first);
    return entry != first_by_last_.end() && entry->second <= ids.last;
}

bool IdSet::overlaps(const IdRanges& ranges) const {
    return std::ranges::any_of(ranges, [&](IdRange ids) { return overlaps(ids); });
}

std::optional<JobId> IdSet::last_within(IdRange ids) const {
    if (!overlaps(ids)) return std::nullopt;
    const auto entry = first_by_last_.lower_bound(ids.last);
    return entry != first_by_last_.end() && entry->second <= ids.last ? ids.last : std::prev(entry)->first;
}

IdRanges IdSet::within(IdRange ids) const {
    IdRanges found;
    for (auto entry = first_by_last_.lower_bound(ids.first); entry != first_by_last_.end() && entry->second <= ids.last;
         ++entry) {
        found.push_back(ids.within({entry->second, entry->first}));
    }
    return found;
}

}  // namespace berth
