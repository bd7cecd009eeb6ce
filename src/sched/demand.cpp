#include "sched/demand.h"

namespace berth::sched {

namespace {

// It stops counting here. The jobs beyond are counted once the workers for these have come.
constexpr size_t most_seats = 10'000;

// Puts one pool's imaginary workers to work, as few at a time as the next job needs.
class Hiring {
public:
    Hiring(Scheduler& scheduler, const Vacancy& vacancy, Time now)
        : scheduler_(scheduler), vacancy_(vacancy), now_(now) {}

    // Returns the starts on the workers that it has added. It is empty once no job would start on more of them.
    std::vector<Start> hire_for_next_job() {
        const int on_offer = std::min(scheduler_.largest_gang(), vacancy_.most - hired());
        if (on_offer == 0) return {};
        while (std::ssize(spare_) < on_offer)
            spare_.push_back(fmt::format("{}:{}", vacancy_.worker.spec.name, made_++));
        Strings offered(spare_.end() - on_offer, spare_.end());
        for (const std::string& name : offered) put(name, WorkerState::online);
        std::vector<Start> starts = scheduler_.fill(now_, 1).starts;
        const int before = hired();
        for (const Start& start : starts) {
            if (std::erase(offered, start.worker) > 0) hire(start.worker);
        }
        // A gang gets all of its workers anew if there is room, since those that are free may not stay so.
        const bool is_gang = starts.size() > 1;
        while (is_gang && std::ssize(starts) <= on_offer && hired() - before < std::ssize(starts)) {
            hire(offered.back());
            offered.pop_back();
        }
        if (hired() - before > 1) gangs_.push_back(hired() - before);
        for (const std::string& name : offered) put(name, WorkerState::offline);
        if (!starts.empty()) std::ranges::move(scheduler_.fill(now_).starts, std::back_inserter(starts));
        return starts;
    }

    int hired() const { return hired_; }
    const std::vector<int>& gangs() const { return gangs_; }

private:
    void put(const std::string& name, WorkerState state) {
        WorkerSpec spec = vacancy_.worker.spec;
        spec.name = name;
        scheduler_.put_worker(std::move(spec), state, vacancy_.worker.terms);
    }

    void hire(const std::string& name) {
        std::erase(spare_, name);
        ++hired_;
    }

    Scheduler& scheduler_;
    const Vacancy& vacancy_;
    Time now_;
    Strings spare_;  // they are offline between offers
    int made_ = 0;
    int hired_ = 0;
    std::vector<int> gangs_;
};

// A gang that needs the pool's live workers too can reserve them only once the rest are there. So the rest are asked
// for even while those are busy, or a trickle of small jobs would keep the gang waiting for ever.
int top_up_for_first_gang(const Scheduler& scheduler, const Vacancy& vacancy, Time now) {
    if (vacancy.most == 0 || scheduler.largest_gang() <= vacancy.most) return 0;
    Scheduler emptied = scheduler;
    for (const auto& [id, node] : scheduler.fleet().nodes()) {
        if (node.spec.pool != vacancy.worker.spec.pool) continue;
        for (const RunningAttempt& attempt : node.attempts) emptied.vacate(node.spec.name, attempt.launch, now);
    }
    Hiring hiring(emptied, vacancy, now);
    const std::vector<Start> starts = hiring.hire_for_next_job();
    const auto is_of_first_job = [&](const Start& start) { return start.launch.job == starts.front().launch.job; };
    return std::ranges::count_if(starts, is_of_first_job) > vacancy.most ? hiring.hired() : 0;
}

}  // namespace

Demand measure_demand(Scheduler scheduler, const std::vector<Vacancy>& pools, Time now) {
    Demand demand;
    scheduler.fill(now);
    for (size_t pool = 0; pool < pools.size(); ++pool) {
        demand.top_ups.push_back(top_up_for_first_gang(scheduler, pools[pool], now));
        Hiring hiring(scheduler, pools[pool], now);
        for (std::vector<Start> starts;
             demand.seats.size() < most_seats && !(starts = hiring.hire_for_next_job()).empty();) {
            for (Start& start : starts) {
                const Demand::Seat seat{pool, std::max(0, hiring.hired() - 1)};
                demand.seats.try_emplace(start.launch.job, seat).first->second.claims.push_back(std::move(start.claim));
            }
        }
        demand.workers.push_back(std::max(hiring.hired(), demand.top_ups.back()));
        demand.gangs.push_back(hiring.gangs());
    }
    return demand;
}

void Scheduler::set_pool_offers(std::vector<PoolOffer> offers, WorkerSpec server) {
    pool_offers_ = std::move(offers);
    server_ = std::move(server);
    demands_.clear();
}

std::vector<Vacancy> Scheduler::vacancies(Time now) const {
    std::vector<Vacancy> found;
    for (const PoolOffer& offer : pool_offers_) {
        const int tier = static_cast<int>(found.size()) + 1;
        found.push_back({imaginary_worker(offer.settings, tier, server_, now), offer.vacancies});
    }
    return found;
}

const Demand& Scheduler::demand(Time now, std::optional<size_t> resumed_pool) const {
    if (std::exchange(demands_version_, version()) != version()) demands_.clear();
    if (demands_.contains(resumed_pool) || pool_offers_.empty()) return demands_[resumed_pool];
    Scheduler trial = *this;
    // A rented worker that is only reconnecting, as after a restart of the server, need not be replaced.
    for (const PoolOffer& offer : pool_offers_) {
        for (const std::string& name : offer.live_workers) {
            const Node* node = fleet_.find(name);
            if (node != nullptr && node->state == WorkerState::offline)
                trial.put_worker(node->spec, WorkerState::online, node->terms);
        }
    }
    std::vector<Vacancy> pools = vacancies(now);
    if (resumed_pool) pools.at(*resumed_pool).most = pool_offers_.at(*resumed_pool).vacancies_once_resumed;
    return demands_[resumed_pool] = measure_demand(std::move(trial), pools, now);
}

}  // namespace berth::sched
