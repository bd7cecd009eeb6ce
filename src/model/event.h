#pragma once

#include <optional>
#include <string>

#include "base/ids.h"
#include "base/units.h"

namespace berth {

// One line of the durable record of who did what, and of each state change.
struct Event {
    int64_t seq = 0;
    Time at;
    std::string actor;  // a user, or empty for berth itself
    std::string kind;
    std::optional<JobId> first_id;
    std::optional<JobId> last_id;
    std::string detail;
};
BOOST_DESCRIBE_STRUCT(Event, (), (seq, at, actor, kind, first_id, last_id, detail))

}  // namespace berth
