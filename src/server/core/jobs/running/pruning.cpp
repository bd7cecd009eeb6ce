#include "server/core/jobs/running/pruning.h"

#include "server/core/jobs/running/dispatch.h"

namespace berth::core {
namespace {

// Everyone may read the answer, so it leaves out the job's value.
std::optional<std::string> objection_at_step(JobTable& table, const Job& job, const Batch& batch, size_t step) {
    const PruneRule& rule = batch.prune.value();
    const std::optional<double> value = job.standing.value().values[step];
    const double score = !value ? std::numeric_limits<double>::infinity() : rule.maximises ? -*value : *value;
    const store::Competition competition = table.store().compete(job, step, score);
    // To stop a job at its last report saves nothing, and could cut off its last checkpoint.
    if (job.is_exempt_from_pruning || rule.reports_at(step) == batch.reports_of_a_whole_run) return std::nullopt;
    if (is_promoted(value ? competition.better : competition.arrivals, competition.arrivals)) return std::nullopt;
    return fmt::format(
        "pruned at report {} of {}, {}", rule.reports_at(step), rule.key,
        value ? fmt::format("where it came in place {} of {}", competition.better + 1, competition.arrivals)
              : "which was not a finite number");
}

}  // namespace

void take_standing(JobTable& table, const Job& before, const Standing& standing) {
    const auto batch = table.batch(before.batch);
    const size_t judged = before.standing ? before.standing->values.size() : 0;
    const bool is_sound = standing.values.size() >= judged && standing.values.size() <= most_pruning_steps &&
                          standing.position.size() <= 2;
    if (!batch->prune || !is_sound || before.standing == standing) return;
    Job job = before;
    job.standing = standing;
    for (size_t step = judged; step < standing.values.size() && !job.cancel_requested; ++step) {
        if (const auto objection = objection_at_step(table, job, *batch, step))
            return stop_as_unwanted(table, before, std::move(job), EndReason::pruned, *objection);
    }
    table.update(before, job);
}

void note_whole_run(JobTable& table, const Job& job) {
    const int64_t reports = job.standing ? job.standing->reports : 0;
    if (reports > table.batch(job.batch)->reports_of_a_whole_run)
        table.amend(job.batch, [&](Batch& batch) { batch.reports_of_a_whole_run = reports; });
}

}  // namespace berth::core
