#pragma once

#include <map>
#include <optional>

#include "base/ids.h"

namespace berth {

// A set of job ids, kept as ranges.
class IdSet {
public:
    void add(IdRange ids);
    void remove(IdRange ids);

    bool overlaps(IdRange ids) const;
    bool overlaps(const IdRanges& ranges) const;
    IdRanges within(IdRange ids) const;
    std::optional<JobId> last_within(IdRange ids) const;

private:
    std::map<JobId, JobId> first_by_last_;
};

}  // namespace berth
