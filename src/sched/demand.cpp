#include "sched/demand.h"

namespace berth::sched {

Node imaginary_worker(const PoolSettings& pool, int tier, const WorkerSpec& server, Time now) {
    Node node{.spec = {.name = "pool:" + pool.name,
                       .tags = pool.tags,
                       .abilities = own_abilities(),
                       .account = server.account,
                       .millicpus = pool.millicpus,
                       .mem = pool.mem,
                       .pool = pool.name},
              .lease = Lease{.tier = tier, .choice = pool.worker_choice, .min_remaining = pool.least_remaining()}};
    std::ranges::copy(server.tags, std::back_inserter(node.spec.tags));
    for (int i = 0; i < pool.gpus; ++i) {
        node.spec.cards.push_back({.index = i, .uuid = std::to_string(i), .model = pool.gpu_model, .vram = pool.vram});
    }
    if (const auto usable = pool.usable_time()) node.lease->ends_at = now + *usable;
    node.recount();
    return node;
}

Demand measure_demand(Scheduler scheduler, const std::vector<Vacancy>& pools, Time now) {
    Demand demand{.workers = std::vector<int>(pools.size())};
    scheduler.fill(now);
    for (size_t pool = 0; pool < pools.size(); ++pool) {
        for (int& count = demand.workers[pool]; count < pools[pool].most; ++count) {
            WorkerSpec spec = pools[pool].worker.spec;
            spec.name += fmt::format(":{}", count);
            scheduler.put_worker(std::move(spec), WorkerState::online, pools[pool].worker.lease);
            const auto starts = scheduler.fill(now).starts;
            if (starts.empty()) break;
            for (const Start& start : starts) demand.seats[start.launch.job] = {pool, count};
        }
    }
    return demand;
}

}  // namespace berth::sched
