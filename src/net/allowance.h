#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/units.h"

namespace berth::net {

// Shares out something that the server has only so much of, so that no holder can take it from the others.
class Allowance : public std::enable_shared_from_this<Allowance> {
public:
    struct Limits {
        int64_t total = 0;
        int64_t each = 0;
        int64_t assured = 0;  // a holder can always have this much, even if that passes the total
    };

    // What it stands for is given back when its last copy is destroyed.
    using Portion = std::shared_ptr<void>;

    explicit Allowance(Limits limits) : limits_(limits) {}

    // Null if that is too much. A holder never gets more than it leaves for the others.
    Portion take(const std::string& holder, int64_t amount);

    // The most that the holder could have now.
    int64_t limit_for(const std::string& holder) const;

private:
    int64_t held_by(const std::string& holder) const;

    Limits limits_;
    int64_t held_ = 0;
    std::map<std::string, int64_t> by_holder_;
};

}  // namespace berth::net
