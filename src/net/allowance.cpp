#include "net/allowance.h"

#include <algorithm>

namespace berth::net {

int64_t Allowance::held_by(const std::string& holder) const {
    const auto entry = by_holder_.find(holder);
    return entry == by_holder_.end() ? 0 : entry->second;
}

int64_t Allowance::limit_for(const std::string& holder) const {
    const int64_t left_by_others = limits_.total - (held_ - held_by(holder));
    return std::max(limits_.assured, std::min(limits_.each, left_by_others / 2));
}

Allowance::Portion Allowance::take(const std::string& holder, int64_t amount) {
    if (held_by(holder) + amount > limit_for(holder)) return nullptr;
    held_ += amount;
    by_holder_[holder] += amount;
    return {this, [self = shared_from_this(), holder, amount](void* /*allowance*/) {
                self->held_ -= amount;
                self->by_holder_[holder] -= amount;
                if (self->held_by(holder) == 0) self->by_holder_.erase(holder);
            }};
}

}  // namespace berth::net
