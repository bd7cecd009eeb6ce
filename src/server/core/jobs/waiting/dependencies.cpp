#include "server/core/jobs/waiting/dependencies.h"

#include "server/core/jobs/running/callbacks.h"
#include "server/core/jobs/waiting/admission.h"
#include "server/core/jobs/waiting/avoidance.h"
#include "server/core/jobs/waiting/clients.h"

namespace berth::core {
namespace {

std::optional<Failure> first_failure(const JobTable& table, const IdRanges& awaited, IdRange within) {
    // Among many, a job that pruning has kept from running is not missed. Alone, it leaves nothing to follow.
    if (const auto only = count_ids(awaited) == 1 ? table.find(awaited.front().first) : std::nullopt;
        only && only->end && only->end->reason == EndReason::dependency)
        return failure_of(*only);
    for (const IdRange ids : awaited) {
        if (!ids.overlaps(within)) continue;
        if (auto failed = table.store().first_failure(ids.within(within))) return failed;
    }
    return std::nullopt;
}

JobEnd end_because_of(const Failure& failed, Time now, bool is_for_each = false) {
    // A long chain names where it began, not only the link before.
    const JobId origin = failed.origin.value_or(failed.ids.first);
    std::string detail = fmt::format("it depends on job {}, which {}", failed.ids.first,
                                     failed.state == JobState::failed ? "failed" : "was cancelled");
    if (failed.exit_status == 0)
        return {EndReason::dependency, now, "its parent is no longer wanted, as by --prune or --linger", origin, true};
    if (is_for_each && failed.ids.size() > 1)
        detail = fmt::format("its parent, one of {}, did not succeed", name_jobs({failed.ids}));
    if (origin != failed.ids.first) detail += fmt::format(" because job {} did not succeed", origin);
    return {EndReason::dependency, now, detail, origin};
}

bool has_unfinished_dependencies(const JobTable& table, const Batch& batch) {
    return table.unfinished().overlaps(batch.after) || table.unfinished().overlaps(batch.after_any) ||
           !table.yet_to_start(batch.after_start).empty();
}

std::optional<JobEnd> end_for_lack_of_failure(const JobTable& table, const Batch& batch) {
    for (const IdRanges& group : batch.after_failure) {
        const auto has_failure = [&](IdRange ids) { return table.store().first_failure(ids).has_value(); };
        if (table.unfinished().overlaps(group) || std::ranges::any_of(group, has_failure)) continue;
        return JobEnd{EndReason::dependency, table.now(),
                      fmt::format("it was to follow a failure of {}, which did not end in one", name_jobs(group))};
    }
    return std::nullopt;
}

// Cancels those of the jobs that still wait with that end, or without one releases them.
void end_wait(JobTable& table, IdRange ids, const std::optional<JobEnd>& end) {
    if (ids.size() <= 0) return;
    table.each_unfinished_run(ids, [&](const Job& jobs) {
        if (!jobs.awaits_dependencies) return;
        if (end) return table.update(jobs, ended(jobs, *end));
        Job released = jobs;
        released.awaits_dependencies = false;
        released.queued_at = table.now();
        table.update(jobs, released);
    });
}

// The tally spares a look at each of a million parents.
bool may_have_failures(const JobTable& table, IdRange parents) {
    const auto first = table.store().jobs(parents, 1);
    const auto tally = first.empty() ? std::map<std::string, int64_t>() : table.tally_of(*table.batch(first[0].batch));
    return tally.contains(code_of(JobState::failed)) || tally.contains(code_of(JobState::cancelled));
}

void follow_parents(JobTable& table, const Batch& batch, IdRange parents) {
    const auto cancel_children = [&](const Failure& failed) {
        end_wait(table, batch.children_of(failed.ids), end_because_of(failed, table.now(), true));
    };
    if (may_have_failures(table, parents)) {
        table.each_run(parents, {JobState::failed, JobState::cancelled},
                       [&](const Job& failed) { cancel_children(failure_of(failed)); });
    }
    std::ranges::for_each(table.store().removed_failures(parents), cancel_children);
    if (has_unfinished_dependencies(table, batch)) return;
    for (const IdRange unfinished : table.unfinished().within(parents)) {
        end_wait(table, batch.children_of({parents.first, unfinished.first - 1}), std::nullopt);
        parents.first = unfinished.last + 1;
    }
    end_wait(table, batch.children_of(parents), std::nullopt);
}

void review_dependant(JobTable& table, JobId batch_id, IdRange just_ended) {
    if (!table.live_batches().contains(batch_id) && !table.store().batch(batch_id)) return;
    const auto batch = table.batch(batch_id);
    const auto failed = first_failure(table, batch->after, just_ended);
    const auto end = failed ? end_because_of(*failed, table.now()) : end_for_lack_of_failure(table, *batch);
    if (!end && has_unfinished_dependencies(table, *batch)) return;
    table.stop_watching_dependencies(*batch);
    if (!end && batch->first_parent) return follow_parents(table, *batch, batch->parents_of(batch->ids));
    end_wait(table, batch->ids, end);
}

}  // namespace

bool may_have_to_wait(const JobTable& table, const Batch& batch) {
    return batch.first_parent || has_unfinished_dependencies(table, batch);
}

void settle_dependencies(JobTable& table, const Job& jobs) {
    const auto batch = table.batch(jobs.batch);
    if (const auto failed = first_failure(table, batch->after, IdRange::all()))
        return table.update(jobs, ended(jobs, end_because_of(*failed, table.now())));
    if (const auto end = end_for_lack_of_failure(table, *batch)) return table.update(jobs, ended(jobs, *end));
    if (const auto end = end_for_lack_of_service(table, *batch)) return table.update(jobs, ended(jobs, *end));
    if (batch->first_parent) follow_parents(table, *batch, batch->parents_of(jobs.ids));
}

IdRanges awaited_by(const JobTable& table, const Batch& batch, JobId job) {
    IdRanges named = batch.after;
    named.insert(named.end(), batch.after_any.begin(), batch.after_any.end());
    if (batch.first_parent) named.push_back(batch.parents_of(IdRange::only(std::max(job, batch.id()))));
    IdRanges awaited = table.yet_to_start(batch.after_start);
    for (const IdRange ids : named) std::ranges::copy(table.unfinished().within(ids), std::back_inserter(awaited));
    return normalised(std::move(awaited));
}

std::optional<JobEnd> end_by_failed_dependency(const JobTable& table, const Batch& batch, JobId job) {
    IdRanges needed = batch.after;
    if (batch.first_parent) needed.push_back(batch.parents_of(IdRange::only(job)));
    if (const auto failed = first_failure(table, needed, IdRange::all())) return end_because_of(*failed, table.now());
    const auto end = end_for_lack_of_failure(table, batch);
    return end ? end : end_for_lack_of_service(table, batch);
}

void requeue_from_scratch(JobTable& table, const Job& before, Job after, const EventNote& note) {
    const auto batch = table.batch(before.batch);
    after = steered_away(table, waiting(table, std::move(after), *batch), *batch);
    after.awaits_dependencies = may_have_to_wait(table, *batch);
    if (after.not_before <= table.now()) after.not_before.reset();
    table.update(before, after, note);
    settle_dependencies(table, after);
}

void review_dependants(JobTable& table, IdRange ids, JobState state) {
    std::set<JobId> affected;
    table.dependants().each_overlapping(ids, [&](IdRange awaited, const std::set<JobId>& batches) {
        if (state != JobState::succeeded || !table.unfinished().overlaps(awaited))
            affected.insert(batches.begin(), batches.end());
    });
    for (const JobId batch : affected) review_dependant(table, batch, ids);
    std::map<JobId, IdRange> children;
    table.children().each_overlapping(ids, [&](IdRange parents, const std::set<JobId>& batches) {
        for (const JobId batch : batches) children[batch] = parents.within(ids);
    });
    for (const auto& [batch, parents] : children) follow_parents(table, *table.batch(batch), parents);
}

IdRanges doomed_with(const JobTable& table, const IdRanges& cancelled) {
    IdSet doomed;
    for (const IdRange ids : cancelled) doomed.add(ids);
    IdRanges causes = cancelled;
    const auto take = [&](IdRange jobs) {
        IdSet fresh;
        table.each_unfinished_run(jobs, [&](const Job& run) {
            if (run.state != JobState::running) fresh.add(run.ids);
        });
        for (const IdRange ids : doomed.within(jobs)) fresh.remove(ids);
        for (const IdRange ids : fresh.within(jobs)) doomed.add(causes.emplace_back(ids));
    };
    for (size_t i = 0; i < causes.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows meanwhile
        const IdRange cause = causes[i];
        table.dependants().each_overlapping(cause, [&](IdRange /*awaited*/, const std::set<JobId>& batches) {
            for (const JobId id : batches) {
                const auto batch = table.live_batches().contains(id) ? table.batch(id) : nullptr;
                if (batch && doomed.overlaps(batch->after)) take(batch->ids);
            }
        });
        table.children().each_overlapping(cause, [&](IdRange parents, const std::set<JobId>& batches) {
            for (const JobId id : batches) take(table.batch(id)->children_of(parents.within(cause)));
        });
        for (auto service = table.services().lower_bound(cause.first);
             service != table.services().upper_bound(cause.last); ++service) {
            for (const JobId id : service->second.clients) take(table.batch(id)->ids);
        }
    }
    return normalised({causes.begin() + std::ssize(cancelled), causes.end()});
}

bool review_followers(JobTable& table) {
    const std::set<JobId> batches = table.take_followers_to_review();
    for (const JobId id : batches) {
        if (!table.live_batches().contains(id)) continue;
        const auto batch = table.batch(id);
        if (!batch->after_failure.empty()) {
            table.each_unfinished_run(batch->ids, [&](const Job& jobs) {
                if (jobs.awaits_dependencies || !jobs.attempts.empty()) return;
                Job waits_again = jobs;
                waits_again.awaits_dependencies = true;
                table.update(jobs, waits_again);
            });
        }
        review_dependant(table, id, IdRange::all());
    }
    return !batches.empty();
}

// A job depends only on lower ids, so one pass upwards finds them all.
void each_cancelled_dependant(const JobTable& table, const IdRanges& ids, JobId up_to,
                              const std::function<void(const Job&)>& visit) {
    IdSet causes;
    for (const IdRange range : ids) causes.add(range);
    table.each_run({ids.front().first + 1, up_to}, {JobState::cancelled}, [&](Job jobs) {
        if (jobs.end.value().reason != EndReason::dependency) return;
        const auto batch = table.batch(jobs.batch);
        IdRanges parts;
        if (causes.overlaps(batch->after) || (batch->needs && causes.overlaps(IdRange::only(*batch->needs)))) {
            parts = {jobs.ids};
        } else if (batch->first_parent) {
            for (const IdRange parents : causes.within(batch->parents_of(jobs.ids)))
                parts.push_back(batch->children_of(parents));
        }
        for (const IdRange part : parts) {
            causes.add(jobs.ids = part);
            visit(jobs);
        }
    });
}

void restore_dependants(JobTable& table, JobId lost) {
    each_cancelled_dependant(table, {IdRange::only(lost)}, table.last_id(), [&](const Job& jobs) {
        if (table.batch(jobs.batch)->request.needs_its_client()) return;
        renew_callbacks(table, jobs.batch);
        requeue_from_scratch(table, jobs, jobs, {.detail = fmt::format("job {} was not lost after all", lost)});
    });
}

}  // namespace berth::core
