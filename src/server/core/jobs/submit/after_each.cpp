#include "server/core/jobs/submit/after_each.h"

#include "snapshot/relocation.h"

namespace berth::core {

namespace {

constexpr size_t most_stretches = 1000;

struct Stretch {
    IdRange ids;
    std::shared_ptr<const Batch> batch;
    int edition = 0;
};

std::vector<Stretch> stretches_of(const JobTable& table, const IdRanges& ranges) {
    std::vector<Stretch> stretches;
    const auto add = [&](IdRange ids, JobId batch, int edition) {
        if (!stretches.empty() && stretches.back().batch->id() == batch && stretches.back().edition == edition &&
            stretches.back().ids.last + 1 == ids.first) {
            stretches.back().ids.last = ids.last;
        } else if (stretches.size() < most_stretches) {
            stretches.push_back({ids, table.batch(batch), edition});
        } else {
            fail(Fault::too_large, "--after-each takes at most {} stretches of ids; submit it in parts",
                 most_stretches);
        }
    };
    table.each_batch(ranges, [&](const Batch& batch, IdRange ids) {
        // A batch may have a million rows, which need reading only if they can differ from it.
        batch.has_gaps || !batch.later_editions.empty()
            ? table.each_run(ids, {}, [&](const Job& run) { add(run.ids, run.batch, run.edition); })
            : add(ids, batch.id(), 0);
    });
    return stretches;
}

}  // namespace

std::vector<Draft> draft_after_each(const JobTable& table, const Caller& caller, const api::Submission& submission) {
    const std::array<std::pair<bool, const char*>, 6> others{
        {{submission.count.has_value(), "--count"},
         {!submission.sweep.empty(), "--sweep, --sample and --sweep-file"},
         {submission.lines.has_value(), "--stdin"},
         {submission.now, "--now"},
         {submission.input, "--input"},
         {submission.context.terminal.has_value(), "--pty"}}};
    for (const auto& [is_given, flag] : others) {
        if (is_given) fail(Fault::usage, "--after-each makes one job for each parent, so it goes without {}", flag);
    }
    const IdRanges parents = parse_ids(submission.after_each);
    table.require_known(parents);
    std::vector<Draft> drafts;
    JobId next_id = table.last_id() + 1;
    for (const auto& [ids, batch, edition] : stretches_of(table, parents)) {
        if (batch->request.user != caller.user)
            fail(Fault::forbidden, "job {} belongs to {}; --after-each follows only your own jobs", ids.first,
                 batch->request.user);
        api::Submission part = submission;
        JobValues values = values_for(*batch, {ids});
        part.sweep = values.sweep;
        if (batch->snapshot && !submission.snapshot && !submission.no_snapshot) {
            const auto [frozen, commit] = batch->edition(edition);
            part.snapshot = snapshot::starting_in(frozen, submission.cwd.bytes).value_or(frozen);
            part.commit = commit;
        }
        Batch& drafted = drafts.emplace_back(draft_batch(part, next_id, ids)).batch;
        static_cast<JobValues&>(drafted) = std::move(values);
        next_id += ids.size();
    }
    if (auto warning = table.warning_on_removed_failures(parents)) drafts.front().warnings.push_back(*warning);
    if (drafts.size() == 1) return drafts;
    for (Draft& draft : drafts) draft.batch.submission = {table.last_id() + 1, next_id - 1};
    if (submission.max_running > 0)
        drafts.front().warnings.push_back(
            fmt::format("the parents are in {} stretches of ids, and --max-running holds for each", drafts.size()));
    return drafts;
}

}  // namespace berth::core
