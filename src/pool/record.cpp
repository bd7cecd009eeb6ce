#include "pool/record.h"

#include "base/json_mapping.h"
#include "pool/backends.h"

namespace berth::pool {

std::optional<int64_t> PoolRecord::number_of(std::string_view worker) const {
    const std::string prefix = settings.name + "-";
    return worker.starts_with(prefix) ? to_integer(worker.substr(prefix.size())) : std::nullopt;
}

Allocation* PoolRecord::find(int64_t number) {
    const auto found = std::ranges::find(allocations, number, &Allocation::number);
    return found == allocations.end() ? nullptr : &*found;
}

std::span<Allocation> PoolRecord::members_of(IdRange gang) {
    return {std::ranges::lower_bound(allocations, gang.first, {}, &Allocation::number),
            std::ranges::upper_bound(allocations, gang.last, {}, &Allocation::number)};
}

const Allocation* PoolRecord::allocation_of(std::string_view worker) const {
    const auto found = std::ranges::find(allocations, number_of(worker).value_or(0), &Allocation::number);
    return found == allocations.end() ? nullptr : &*found;
}

std::string PoolRecord::title(const Allocation& allocation) const {
    if (allocation.id.empty()) return "worker " + worker_name(allocation.number);
    return fmt::format("{} {}", backend_type(settings.backend).allocation_name, allocation.id);
}

}  // namespace berth::pool

BERTH_JSON(berth::pool::PoolRecord);
BERTH_JSON(berth::PoolSettings);
