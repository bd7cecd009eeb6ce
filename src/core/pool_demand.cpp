#include "core/pool_demand.h"

namespace berth::core {

const sched::Demand& current_demand(State& state) {
    if (state.demand) return *state.demand;
    sched::Scheduler scheduler = state.scheduler;
    // A rented worker that is only reconnecting, as after a restart of the server, needs no stand-in.
    for (const auto& [id, node] : state.scheduler.fleet().nodes()) {
        const auto pool = state.pools.find(node.spec.pool);
        if (pool == state.pools.end() || node.state != WorkerState::offline) continue;
        pool::Books& books = pool->second.books;
        const pool::Allocation* allocation = books.find(books.number_of(node.spec.name).value_or(0));
        if (allocation != nullptr && allocation->is_live())
            scheduler.put_worker(node.spec, WorkerState::online, node.lease);
    }
    return state.demand.emplace(sched::measure_demand(std::move(scheduler), vacancies(state), state.now));
}

std::vector<sched::Vacancy> vacancies(const State& state) {
    std::vector<sched::Vacancy> found;
    for (const PoolSettings& settings : state.config.pools) {
        const int tier = static_cast<int>(found.size()) + 1;
        found.push_back({sched::imaginary_worker(settings, tier, state.identity.machine, state.now),
                         pool::vacancies(state.pools.at(settings.name).books)});
    }
    return found;
}

int demand_on(State& state, const std::string& pool) {
    const auto& pools = state.config.pools;
    const auto position = std::ranges::find(pools, pool, &PoolSettings::name);
    if (position == pools.end() || state.stopping || !state.scheduler.has_waiting_jobs()) return 0;
    return current_demand(state).workers.at(static_cast<size_t>(position - pools.begin()));
}

}  // namespace berth::core
