#include "worker/oom_steering.h"

#include <algorithm>

#include "os/machine.h"
#include "os/processes.h"

namespace berth::worker {

OomSteering::OomSteering(Bytes memory) : own_(os::own_oom_adjustment()), machine_(memory + os::swap_size()) {}

int OomSteering::adjustment_for(Bytes claim, Bytes most_protected, Bytes elsewhere) const {
    const auto thousandths = [&](Bytes bytes) { return (1000 * std::min(bytes, machine_) + machine_ - 1) / machine_; };
    const int64_t level = std::max<int64_t>(0, own_ + thousandths(most_protected));
    const int64_t correction = most_protected > 0 ? scale(elsewhere, 1000, machine_) : 0;
    return static_cast<int>(std::clamp<int64_t>(level - thousandths(claim) + correction, own_, 1000));
}

}  // namespace berth::worker
