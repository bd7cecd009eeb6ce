#include "sched/demand.h"

namespace berth::sched {

// It stops counting here. The jobs beyond are counted once the workers for these have come.
constexpr size_t most_seats = 10'000;

Demand measure_demand(Scheduler scheduler, const std::vector<Vacancy>& pools, Time now) {
    Demand demand{.workers = std::vector<int>(pools.size())};
    scheduler.fill(now);
    for (size_t pool = 0; pool < pools.size(); ++pool) {
        for (int& count = demand.workers[pool]; count < pools[pool].most && demand.seats.size() < most_seats; ++count) {
            WorkerSpec spec = pools[pool].worker.spec;
            spec.name += fmt::format(":{}", count);
            scheduler.put_worker(std::move(spec), WorkerState::online, pools[pool].worker.terms);
            const auto starts = scheduler.fill(now).starts;
            if (starts.empty()) break;
            for (const Start& start : starts) demand.seats[start.launch.job] = {pool, count, start.claim};
        }
    }
    return demand;
}

void Scheduler::set_pool_offers(std::vector<PoolOffer> offers, WorkerSpec server) {
    pool_offers_ = std::move(offers);
    server_ = std::move(server);
    demand_.reset();
}

std::vector<Vacancy> Scheduler::vacancies(Time now) const {
    std::vector<Vacancy> found;
    for (const PoolOffer& offer : pool_offers_) {
        const int tier = static_cast<int>(found.size()) + 1;
        found.push_back({imaginary_worker(offer.settings, tier, server_, now), offer.vacancies});
    }
    return found;
}

const Demand& Scheduler::demand(Time now) const {
    if (demand_ && demand_->first == version()) return demand_->second;
    if (pool_offers_.empty()) return demand_.emplace(version(), Demand{}).second;
    Scheduler trial = *this;
    // A rented worker that is only reconnecting, as after a restart of the server, need not be replaced.
    for (const PoolOffer& offer : pool_offers_) {
        for (const std::string& name : offer.live_workers) {
            const Node* node = fleet_.find(name);
            if (node != nullptr && node->state == WorkerState::offline)
                trial.put_worker(node->spec, WorkerState::online, node->terms);
        }
    }
    return demand_.emplace(version(), measure_demand(std::move(trial), vacancies(now), now)).second;
}

}  // namespace berth::sched
