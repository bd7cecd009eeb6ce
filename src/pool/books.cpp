#include "pool/books.h"

#include "base/json_mapping.h"

namespace berth::pool {

std::optional<int64_t> Books::number_of(std::string_view worker) const {
    const std::string prefix = settings.name + "-";
    return worker.starts_with(prefix) ? to_integer(worker.substr(prefix.size())) : std::nullopt;
}

Allocation* Books::find(int64_t number) {
    const auto found = std::ranges::find(allocations, number, &Allocation::number);
    return found == allocations.end() ? nullptr : &*found;
}

std::string Books::title(const Allocation& allocation) const {
    if (allocation.id.empty()) return "worker " + worker_name(allocation.number);
    return (settings.backend == BackendKind::slurm ? "Slurm job " : "allocation ") + allocation.id;
}

}  // namespace berth::pool

BERTH_JSON(berth::pool::Books);
BERTH_JSON(berth::PoolSettings);
