#include "server/core/jobs/submit/rerun_plan.h"

#include "server/core/jobs/submit/draft.h"

namespace berth::core {
namespace {

// Each becomes a submission of its own, with a copy of its command and its environment.
constexpr size_t most_portions = 1000;

// Scattered jobs need their values listed, which a batch's record has to hold.
constexpr int64_t most_scattered_jobs = 20'000;

// What `edit` changed is kept. What --vram auto worked out is not, since it is worked out again for the new job.
Request request_to_repeat(const Job& job, const Batch& batch) {
    Request request = request_of(job, batch);
    if (request.sizing != Sizing::given) apply_resources({{"vram", "auto"}}, request);
    return request;
}

void require_repeatable(const Caller& caller, JobId job, const Request& request) {
    if (request.user != caller.user)
        fail(Fault::forbidden, "job {} belongs to {}; you can rerun only your own jobs", job, request.user);
    if (request.needs_its_client())
        fail(Fault::refused, "job {} had the terminal or the input of a `berth run` that is gone; run it again", job);
}

void add_children(const Batch& batch, IdSet& jobs) {
    for (const IdRange parents : batch.first_parent ? jobs.within(batch.parents_of(batch.ids)) : IdRanges())
        jobs.add(batch.children_of(parents));
}

// A job depends only on lower ids, so one pass upwards finds them all.
void add_dependants(const JobTable& table, const Caller& caller, IdSet& repeated, IdSet& varied, Strings& warnings) {
    for (const JobId id : table.store().batches_with_dependencies(repeated.within(IdRange::all()).front().first)) {
        const auto batch = table.batch(id);
        const bool follows_them = repeated.overlaps(batch->after) || repeated.overlaps(batch->after_any) ||
                                  repeated.overlaps(batch->after_start) ||
                                  (batch->needs && repeated.overlaps(IdRange::only(*batch->needs)));
        if (batch->request.user != caller.user || batch->request.needs_its_client()) {
            if (follows_them && !repeated.overlaps(batch->ids))
                warnings.push_back(fmt::format("left out: {}, which {}", name_jobs({batch->ids}),
                                               batch->request.user != caller.user
                                                   ? "belongs to " + batch->request.user
                                                   : "had the terminal or the input of a `berth run`"));
            continue;
        }
        if (follows_them) repeated.add(batch->ids);
        add_children(*batch, repeated);
        add_children(*batch, varied);
    }
}

// Three seeds of one setting, rerun with two new seeds, make two jobs and not six.
void leave_out_twins(const JobTable& table, const api::RerunRequest& request, const IdSet& varied, IdSet& repeated) {
    using Values = std::map<std::string, std::string>;
    std::map<std::pair<JobId, Values>, Values> first_of_kind;
    for (const IdRange range : varied.within(IdRange::all())) {
        table.each_run(range, {}, [&](const Job& jobs) {
            const auto batch = table.batch(jobs.batch);
            for (JobId id = jobs.id(); id <= jobs.ids.last; ++id) {
                Values kept = sweep_of(*batch, id);
                Values swept;
                for (const SweepAxis& axis : request.sweep) swept.insert(kept.extract(axis.key));
                const auto first = first_of_kind.try_emplace({batch->submission_ids().first, kept}, swept).first;
                if (first->second == swept) continue;
                if (request.resume)
                    fail(Fault::usage,
                         "--resume: job {} differs from an earlier one only in keys that get new values, so the new "
                         "jobs "
                         "could begin with the checkpoints of either; name one of them",
                         id);
                repeated.remove(IdRange::only(id));
            }
        });
    }
}

void add_portion(std::vector<Portion>& portions, Portion portion) {
    if (portion.ids[0].size() <= 0) return;
    if (portions.size() == most_portions)
        fail(Fault::too_large, "that is over the limit of {} submissions at once; rerun fewer", most_portions);
    portions.push_back(std::move(portion));
}

// A batch's parents are consecutive, so the jobs whose parents are run again cannot share one with the others.
std::vector<Portion> split_by_parents(const JobTable& table, const std::vector<Portion>& portions) {
    const IdSet repeated = Renumbering(portions, 0).old_ids();
    std::vector<Portion> parts;
    for (Portion rest : portions) {
        const auto batch = table.batch(rest.batch);
        for (const IdRange parents :
             batch->first_parent ? repeated.within(batch->parents_of(rest.ids[0])) : IdRanges()) {
            const IdRange children = batch->children_of(parents);
            for (const IdRange ids : {IdRange{rest.ids[0].first, children.first - 1}, children}) {
                Portion part = rest;
                part.ids = {ids};
                add_portion(parts, std::move(part));
            }
            rest.ids[0].first = children.last + 1;
        }
        add_portion(parts, std::move(rest));
    }
    return parts;
}

// The jobs in order, cut wherever they enter or leave one of the two sets.
IdRanges cut_at_edges(const IdSet& jobs, const IdSet& one, const IdSet& other) {
    std::set<JobId> starts;
    for (const IdSet* set : {&jobs, &one, &other}) {
        for (const IdRange ids : set->within(IdRange::all())) starts.insert({ids.first, ids.last + 1});
    }
    IdRanges pieces;
    for (auto start = starts.begin(); start != starts.end() && std::next(start) != starts.end(); ++start) {
        if (jobs.overlaps(IdRange::only(*start))) pieces.push_back({*start, *std::next(start) - 1});
    }
    return pieces;
}

}  // namespace

Renumbering::Renumbering(const std::vector<Portion>& portions, JobId first) {
    for (const Portion& portion : portions) {
        for (const IdRange ids : portion.ids) {
            old_ids_.add(ids);
            moves_[ids.last] = {ids, first, portion.copies};
            first += ids.size() * portion.copies;
        }
    }
}

IdRanges Renumbering::operator()(const IdRanges& ranges) const {
    IdRanges renumbered;
    for (const IdRange range : ranges) {
        for (auto at = moves_.lower_bound(range.first); at != moves_.end() && at->second.from.overlaps(range); ++at) {
            const auto [from, to, copies] = at->second;
            const IdRange places = from.within(range).moved_by(-from.first);
            renumbered.push_back({to + places.first * copies, to + (places.last + 1) * copies - 1});
        }
    }
    return normalised(std::move(renumbered));
}

RerunPlan plan_rerun(const JobTable& table, const Caller& caller, const api::RerunRequest& request, Strings& warnings) {
    const IdRanges originals = parse_ids(request.ids);
    table.require_known(originals);
    if (auto warning = table.warning_on_removed_failures(originals)) warnings.push_back(*warning);
    if (request.count) fail(Fault::usage, "in a rerun, --count goes with --sample");
    const int64_t copies = checked_size_of(request);
    RerunPlan plan;
    for (const IdRange ids : originals) plan.named.add(ids);
    IdSet varied = plan.replaced = plan.named;
    if (request.dependants) add_dependants(table, caller, plan.replaced, varied, warnings);
    IdSet repeated = plan.replaced;
    if (!request.sweep.empty() || request.resume) {
        if (scale(count_ids(varied.within(IdRange::all())), copies, 1) > most_scattered_jobs)
            fail(Fault::too_large, "a rerun with new values or --resume is over the limit of {} jobs; do it in parts",
                 most_scattered_jobs);
        leave_out_twins(table, request, varied, repeated);
    }
    std::vector<Portion> portions;
    int64_t last_size = 0;
    const auto add = [&](const Job& jobs) {
        const auto batch = table.batch(jobs.batch);
        Portion next{{jobs.ids},
                     jobs.batch,
                     request_to_repeat(jobs, *batch),
                     jobs.edition,
                     plan.named.overlaps(jobs.ids),
                     varied.overlaps(jobs.ids)};
        if (request.code && edition_for(*batch, *request.code)) next.edition = 0;
        next.copies = next.takes_values ? copies : 1;
        require_repeatable(caller, jobs.id(), next.request);
        const auto kind = [](const Portion& portion) {
            return std::tie(portion.batch, portion.request, portion.edition, portion.is_named, portion.takes_values);
        };
        Portion* last = portions.empty() || kind(portions.back()) != kind(next) ? nullptr : &portions.back();
        const bool follows_on = last != nullptr && last->ids.back().last + 1 == jobs.id();
        const bool may_scatter = !batch->first_parent && last_size + jobs.ids.size() <= most_scattered_jobs;
        if (last == nullptr || (!may_scatter && (!follows_on || last->ids.size() > 1))) {
            last_size = 0;
            add_portion(portions, std::move(next));
        } else {
            follows_on ? void(last->ids.back().last = jobs.ids.last) : last->ids.push_back(jobs.ids);
        }
        last_size += jobs.ids.size();
    };
    table.each_batch(cut_at_edges(repeated, plan.named, varied), [&](const Batch& batch, IdRange ids) {
        // A batch may have a million rows, which need reading only if they can differ from it.
        const bool may_differ =
            batch.has_edited_jobs || batch.has_gaps || batch.ids.size() == 1 || !batch.later_editions.empty();
        may_differ ? table.each_run(ids, {}, add) : add({.ids = ids, .batch = batch.id()});
    });
    plan.portions = split_by_parents(table, portions);
    return plan;
}

}  // namespace berth::core
