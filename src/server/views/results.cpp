#include "server/views/results.h"

#include "base/digest.h"
#include "server/core/jobs/running/results.h"
#include "server/views/job_views.h"

namespace berth::views {
namespace {

// Of live code, berth knows only the commit. Jobs that were submitted together count as having the same.
std::string code_of_job(const Job& job, const Batch& batch) {
    if (batch.snapshot) return batch.edition(job.edition).snapshot.digest;
    return batch.is_rerun && !job.attempts.empty() ? job.attempts.back().part(0).commit : batch.commit;
}

// A job differs from another also if the jobs whose files it got do.
class Variants {
public:
    explicit Variants(const core::JobTable& table) : table_(table) {}

    // NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
    std::string of(const Job& run, JobId id, const Batch& batch, int depth = 0) {
        constexpr int most_stages = 8;
        std::string own = code_of_job(run, batch);
        for (const auto source : {batch.first_parent ? batch.parent_of(id) : std::nullopt, batch.origin_of(id)}) {
            const auto job = source && depth < most_stages ? table_.find(*source) : std::nullopt;
            own += ' ' + (job ? of(*job, *source, *table_.batch(job->batch), depth + 1) : source ? "gone" : "");
        }
        // A command can be megabytes long.
        const auto [known, is_new] = known_.try_emplace({batch.id(), own});
        if (is_new) known->second = digest_of(batch, own);
        return known->second;
    }

private:
    static std::string digest_of(const Batch& batch, const std::string& own) {
        std::string text =
            fmt::format("{}\n{}\n{}\n{}\n{}\n{}", own, batch.overrides_digest, batch.image, batch.setup.bytes,
                        batch.cwd.bytes, batch.uses_checkpoints_of_after() ? format_ids(batch.after) : "");
        for (const auto* words : {&batch.command, &batch.appended}) {
            for (const RawText& word : *words) text += '\0' + word.bytes;
        }
        return sha256_hex(text).substr(0, 16);
    }

    const core::JobTable& table_;
    std::map<std::pair<JobId, std::string>, std::string> known_;
};

void add_results(api::JobResults& row, const core::State& state, const Job& job, const std::optional<Best>& best) {
    const auto found =
        best && job.has_results ? state.store().best_results(job.id(), best->key, best->is_greatest) : std::nullopt;
    row.results = found ? RawJson{found->json} : latest_results_of(state, job);
    if (!found) row.earlier_results = core::earlier_result_keys(state.jobs, job);
    if (job.attempts.empty()) return;
    if (found && !job.attempts.back().has_launch(found->launch)) row.earlier_results = result_keys_of(found->json);
    const Outcome outcome = job.attempts.back().part(0).outcome.value_or(Outcome{});
    for (const JobNote& note : outcome.notes) {
        if (note.code == code_of(NoteCode::bad_results)) row.trouble = note.text;
    }
}

}  // namespace

RawJson latest_results_of(const core::State& state, const Job& job) {
    const std::string results = job.has_results ? state.store().results(job.id()) : "";
    return {results.empty() ? "{}" : results};
}

std::vector<api::JobResults> view_results(const core::State& state, const core::Caller& reader,
                                          const Selection& selection, const std::optional<Best>& best,
                                          std::optional<JobId>& next) {
    std::vector<api::JobResults> rows;
    Variants variants(state.jobs);
    PageBudget budget;
    next = each_selected_job(state, selection, budget, [&](const Batch& batch, const Job& run, JobId id) {
        api::JobResults& row = rows.emplace_back(api::JobResults{{id, run.state, sweep_of(batch, id)}});
        if (run.end) row.end_reason = run.end->reason;
        if (may_read_log(reader, batch)) {
            row.variant = variants.of(run, id, batch);
            add_results(row, state, run, best);
        }
        budget.spend(row);
    });
    return rows;
}

}  // namespace berth::views
