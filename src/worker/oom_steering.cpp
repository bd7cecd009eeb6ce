#include "worker/oom_steering.h"

#include <algorithm>

#include "os/machine.h"
#include "os/processes.h"

namespace berth::worker {

OomSteering::OomSteering() : own_(os::own_oom_adjustment()), machine_(os::usable_memory() + os::swap_size()) {}

int OomSteering::adjustment_for(Bytes claim, Bytes largest_claim, Bytes elsewhere) const {
    const auto thousandths = [&](Bytes bytes) { return (1000 * std::min(bytes, machine_) + machine_ - 1) / machine_; };
    const int64_t level = std::max<int64_t>(0, own_ + thousandths(largest_claim));
    const int64_t correction = largest_claim > 0 ? scale(elsewhere, 1000, machine_) : 0;
    return static_cast<int>(std::min<int64_t>(level - thousandths(claim) + correction, 1000));
}

}  // namespace berth::worker
