// The part of the job table that only reads. Its changes are in table.cpp.
#include "server/core/jobs/table/table.h"

namespace berth::core {
namespace {

constexpr int64_t runs_per_read = 1000;
constexpr size_t most_cached_batches = 256;
constexpr Bytes most_cached_bytes = 16 * mebibyte;

}  // namespace

void JobTable::cache(Batch batch) const {
    if (batch_cache_.size() >= most_cached_batches || cached_bytes_ >= most_cached_bytes) {
        batch_cache_.clear();
        cached_bytes_ = 0;
    }
    cached_bytes_ += record_size(batch);
    const JobId id = batch.id();
    batch_cache_[id] = std::make_shared<const Batch>(std::move(batch));
}

void JobTable::fail_unknown(IdRange ids) const {
    const std::string jobs = name_jobs({ids});
    if (ids.last <= last_id_) {
        fail(Fault::no_such_job, "no record of {}: ended jobs are kept for {} (keep_for), or until `berth rm`", jobs,
             format_duration(config().server.keep_for));
    }
    fail(Fault::no_such_job, "there is no job {}; {}", std::max(ids.first, last_id_ + 1),
         last_id_ == 0 ? "none has been submitted" : fmt::format("the newest is {}", last_id_));
}

std::vector<RawText> JobTable::command_of(const Batch& batch, JobId job) const {
    const Placeholders placeholders = placeholders_of(batch, job);
    std::vector<RawText> words = batch.command;
    if (batch.has_lines()) words.push_back({store().line(job)});
    if (batch.shell) words = shell_command(words);
    if (batch.templated) words = placeholders.fill_command(words);
    for (const RawText& argument : batch.appended) {
        const std::string filled = placeholders.fill_text(argument.bytes);
        if (filled.empty() && !argument.bytes.empty()) continue;
        batch.shell ? void(words.back().bytes += ' ' + shell_quote(filled)) : words.push_back({filled});
    }
    return words;
}

Context JobTable::context_of(const Batch& batch, JobId job) const {
    if (context_cache_.first != batch.id()) context_cache_ = {batch.id(), store().context(batch.id())};
    Context context = context_cache_.second;
    for (RawText& entry : context.overrides) entry.bytes = fill_for_job(entry.bytes, batch, job);
    return context;
}

std::optional<Job> JobTable::find(JobId id) const {
    auto runs = store().jobs(IdRange::only(id), 1);
    return runs.empty() ? std::nullopt : std::optional(std::move(runs.front()));
}

std::optional<Job> JobTable::running(LaunchId launch, const std::string& worker) const {
    auto job = find(launch.job);
    if (!job || job->state != JobState::running || !job->attempts.back().has_launch(launch.number)) return std::nullopt;
    const AttemptPart& part = job->part(launch);
    return part.worker == worker && !part.outcome ? std::move(job) : std::nullopt;
}

Job JobTable::with_latest_use(Job job) const {
    if (job.state != JobState::running) return job;
    for (AttemptPart& part : job.attempts.back().parts) {
        if (const auto meter = meters_.find(job.launch_of(part)); meter != meters_.end())
            part.use = meter->second.summary;
    }
    return job;
}

Job JobTable::get(JobId id) const {
    auto job = find(id);
    if (!job) fail_unknown(IdRange::only(id));
    return std::move(*job);
}

void JobTable::require_known(const IdRanges& ranges) const {
    for (const IdRange ids : ranges) {
        if (ids.last > last_id_) fail_unknown(ids);
        if (!unfinished_.overlaps(ids) && store().jobs(ids, 1).empty()) fail_unknown(ids);
    }
}

std::shared_ptr<const Batch> JobTable::batch(JobId id) const {
    if (!batch_cache_.contains(id)) {
        auto stored = store().batch(id);
        if (!stored) throw store::StoreError(fmt::format("the database has lost batch {}; restore a backup", id));
        cache(std::move(*stored));
    }
    return batch_cache_.at(id);
}

void JobTable::require_parents(const Batch& batch, IdRange jobs) const {
    if (!batch.uses_parent_dir) return;
    const IdRange parents{batch.parent_of(jobs.first).value(), batch.parent_of(jobs.last).value()};
    int64_t found = 0;
    for (const auto& [state, count] : store().tally(parents)) found += count;
    if (found < parents.size())
        fail(Fault::refused, "the {{parent_dir}} of {} is gone, since its parent has been removed", name_jobs({jobs}));
}

std::map<std::string, int64_t> JobTable::tally_of(const Batch& batch) const {
    const auto live = live_batches_.find(batch.id());
    return live == live_batches_.end() ? this->batch(batch.id())->tally : by_name(live->second);
}

std::map<std::string, int64_t> JobTable::tally_of_submission(const Batch& batch) const {
    std::map<std::string, int64_t> sum;
    each_batch({batch.submission_ids()}, [&](const Batch& part, IdRange /*ids*/) {
        for (const auto& [state, count] : tally_of(part)) sum[state] += count;
    });
    for (const Failure& removed : store().removed_failures(batch.submission_ids()))
        sum[code_of(removed.state)] += removed.ids.size();
    return sum;
}

std::optional<std::string> JobTable::warning_on_removed_failures(const IdRanges& ranges) const {
    IdRanges removed;
    for (const IdRange ids : ranges) {
        for (const Failure& failure : store().removed_failures(ids)) {
            if (failure.exit_status != 0) removed.push_back(failure.ids);
        }
    }
    if (removed.empty()) return std::nullopt;
    return fmt::format("left out: {}, which did not succeed and has been removed",
                       name_jobs(normalised(std::move(removed))));
}

void JobTable::each_run(IdRange ids, const std::vector<JobState>& states,
                        const std::function<void(const Job&)>& visit) const {
    while (ids.size() > 0) {
        const auto runs = store().jobs(ids, runs_per_read, states);
        for (const Job& run : runs) visit(run);
        if (std::ssize(runs) < runs_per_read) return;
        ids.first = runs.back().ids.last + 1;
    }
}

void JobTable::each_batch(const IdRanges& ranges, const std::function<void(const Batch&, IdRange)>& visit) const {
    for (IdRange ids : ranges) {
        for (std::vector<Job> first; ids.size() > 0 && !(first = store().jobs(ids, 1)).empty();) {
            const auto found = batch(first[0].batch);
            visit(*found, ids.within(found->ids));
            ids.first = found->ids.last + 1;
        }
    }
}

void JobTable::each_unfinished_run(IdRange ids, const std::function<void(const Job&)>& visit) const {
    for (const IdRange part : unfinished_.within(ids)) each_run(part, {}, visit);
}

IdRanges JobTable::unfinished_of(const std::string& user) const {
    const auto found = unfinished_by_user_.find(user);
    return found == unfinished_by_user_.end() ? IdRanges() : found->second.within(IdRange::all());
}

std::set<JobId> JobTable::auto_sized_batches(const std::string& kind) const {
    const auto found = auto_sized_batches_.find(kind);
    return found == auto_sized_batches_.end() ? std::set<JobId>() : found->second;
}

}  // namespace berth::core
