#include "core/jobs/avoidance.h"

#include <algorithm>

#include "sched/bars.h"
#include "sched/place.h"

namespace berth::core {
namespace {

// A bad card is usually the only free one. A job keeps off it for as long as it takes other jobs to show it up.
constexpr Duration shortest_shunning = 10s;
constexpr int failures_until_doubt = 6;

bool could_run_elsewhere(const JobTable& table, const sched::Shape& shape) {
    return std::ranges::any_of(table.scheduler().fleet().nodes(), [&](const auto& entry) {
        const sched::Node& node = entry.second;
        if (node.state != WorkerState::online || (sched::has_failed_on(node, shape) && !shape.request.wants_cards()))
            return false;
        const sched::Load load =
            sched::without_failed_cards(sched::with_bars(node.empty_load(), node, shape), node, shape);
        return sched::place(node.spec, load, shape.request, Packing::pack) &&
               sched::assess(node, table.scheduler().ask(shape, table.now())).fit != Fit::never;
    });
}

}  // namespace

Job steered_away(const JobTable& table, Job job, const Batch& batch) {
    job.shuns_last_cards_until.reset();
    job.avoids_last_place = !job.attempts.empty() && has_failed(job.attempts.back());
    job.avoids_last_place = job.avoids_last_place && could_run_elsewhere(table, shape_of(job, batch));
    if (!job.avoids_last_place || !has_failed_quickly(job.attempts.back())) return job;

    const Attempt& attempt = job.attempts.back();
    const Time failed_at = attempt.outcome.value().at.value();
    const Duration for_others =
        table.scheduler().has_waiting_jobs() ? failures_until_doubt * (failed_at - attempt.started_at) : 0s;
    if (const Time until = failed_at + shortest_shunning + for_others; until > table.now())
        job.shuns_last_cards_until = until;
    return job;
}

void end_shunning(JobTable& table) {
    while (const auto id = table.take_shunning_job()) {
        const auto before = table.find(*id);
        if (!before || before->end || before->shuns_last_cards_until.value_or(Time::max()) > table.now()) continue;
        Job job = *before;
        job.shuns_last_cards_until.reset();
        table.update(*before, job);
    }
}

}  // namespace berth::core
