#include "core/pool_explanation.h"

#include "core/pool_demand.h"
#include "sched/describe.h"
#include "sched/explain.h"

namespace berth::core {
namespace {

// Those that have started come first, then the oldest.
const pool::Allocation* nth_on_its_way(const pool::Books& books, int n) {
    for (const bool started : {true, false}) {
        for (const pool::Allocation& allocation : books.allocations) {
            if (allocation.is_on_its_way() && (allocation.phase == pool::Phase::running) == started && n-- == 0) {
                return &allocation;
            }
        }
    }
    return nullptr;
}

// For a job that fits the pool's shape. `seat` is which further worker it would go to, if the pool has one for it.
std::pair<Reason, std::string> pool_answer(const Pool& pool, std::optional<int> seat) {
    const pool::Books& books = pool.books;
    const std::string& name = books.settings.name;
    const pool::Allocation* allocation = seat ? nth_on_its_way(books, *seat) : nullptr;
    if (allocation != nullptr && (!allocation->id.empty() || !books.retry_at)) {
        const std::string status = allocation->phase == pool::Phase::running ? "starting up" : allocation->status;
        return {Reason::pool_pending,
                fmt::format("waits for {} ({})", books.title(*allocation), status.empty() ? "just submitted" : status)};
    }
    if (books.paused) {
        return {Reason::pool_paused,
                fmt::format("pool {0} is paused until `berth pools resume {0}`: {1}", name, books.error)};
    }
    if (!seat)
        return {Reason::pool_full, fmt::format("pool {} is at max_workers ({})", name, books.settings.max_workers)};
    if (books.retry_at) return {Reason::pool_backoff, fmt::format("pool {} is backing off: {}", name, books.error)};
    if (!pool.outage.empty())
        return {Reason::pool_backoff, fmt::format("pool {} gets no answer: {}", name, pool.outage)};
    return {Reason::pool_pending, fmt::format("pool {} will rent a worker for it", name)};
}

}  // namespace

void add_pools_to(Why& why, State& state, const sched::Shape& shape, JobId job) {
    if (state.config.pools.empty() || why.verdict == Verdict::startable) return;
    const sched::Demand& demand = current_demand(state);
    const auto seat = demand.seats.find(job);
    const sched::Ask ask = state.scheduler.ask(shape, state.now, job);
    const auto limit = state.scheduler.limit_on(ask);
    const auto offers = vacancies(state);
    std::optional<WorkerAnswer> best;
    for (size_t i = 0; i < offers.size(); ++i) {
        const sched::Node& node = offers[i].worker;
        const sched::Assessment assessment = state.scheduler.judge(node, ask);
        WorkerAnswer answer{node.spec.name, assessment.fit, assessment.reason, assessment.limit};
        const bool is_seated_here = seat != demand.seats.end() && seat->second.pool == i;
        if (answer.reason == Reason::allocation_too_short) {
            answer.detail =
                fmt::format("with start-up and grace taken off its `time`, a job can have at most {}; lower --time",
                            format_duration(state.config.pools[i].usable_time().value()));
        } else if (answer.reason) {
            if (answer.detail.empty()) answer.detail = sched::describe_obstacle(node, ask, *answer.reason).detail;
        } else if (state.config.pools[i].max_workers == 0) {
            answer = {node.spec.name, Fit::never, Reason::pool_full, "its max_workers is 0"};
        } else {
            std::optional<int> place =
                demand.workers[i] < offers[i].most ? std::optional(demand.workers[i]) : std::nullopt;
            if (is_seated_here) place = seat->second.worker;
            const auto [reason, detail] = pool_answer(state.pools.at(node.spec.pool), place);
            answer = {node.spec.name, Fit::later, reason, detail};
        }
        if (!best || is_seated_here || answer.fit < best->fit ||
            (best->fit == Fit::never && answer.reason > best->reason))
            best = answer;
        why.workers.push_back(std::move(answer));
    }
    if (best.value().fit == Fit::never) {
        if (why.verdict != Verdict::unschedulable || (why.reason != Reason::no_workers && why.reason > best->reason))
            return;
        why.reason = best->reason;
        why.summary = best->name + ": " + best->detail;
    } else if (limit) {
        sched::explain_limit(why, *limit);
    } else if (why.reason != Reason::preempting) {
        if (why.verdict == Verdict::unschedulable) why.hints.clear();
        why.verdict = Verdict::waiting;
        why.reason = best->reason;
        why.summary = best->detail;
    }
}

}  // namespace berth::core
