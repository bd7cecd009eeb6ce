#pragma once

#include <boost/describe.hpp>
#include <optional>
#include <string>

#include "base/units.h"

namespace berth {

// A card is doubted while it is unclear whether it or its jobs are at fault, and unhealthy once it is set aside.
BOOST_DEFINE_ENUM_CLASS(CardHealth, ok, doubted, unhealthy)

// Why a card takes no jobs, except for one on trial now and then.
struct Suspicion {
    CardHealth health = CardHealth::doubted;
    std::string cause;
    std::string user;  // it holds only for this user's jobs; empty for everyone's
    Time since;        // it began, or its last trial ended or began
    Duration pause{};  // from then until the next trial
    bool on_trial = false;

    bool holds_for(const std::string& someone) const { return user.empty() || user == someone; }
    bool operator==(const Suspicion&) const = default;
};
BOOST_DESCRIBE_STRUCT(Suspicion, (), (health, cause, user, since, pause, on_trial))

}  // namespace berth
