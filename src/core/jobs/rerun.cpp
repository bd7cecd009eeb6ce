#include "core/jobs/rerun.h"

#include "core/jobs/admission.h"
#include "core/jobs/explanation.h"
#include "core/jobs/submission.h"

namespace berth::core {
namespace {

// Each becomes a submission of its own, with a copy of its command and its environment.
constexpr size_t most_slices = 1000;

// Consecutive jobs of one batch that ask for the same.
struct Slice {
    IdRange ids;
    JobId batch = 0;
    Request request;
};

// What `edit` changed is kept. What --vram auto worked out is not, since it is worked out again for the new job.
Request request_to_repeat(const Job& job, const Batch& batch) {
    Request request = request_of(job, batch);
    if (request.sizing != Sizing::given) apply_resources({{"vram", "auto"}}, request);
    return request;
}

void check(const Caller& caller, const Job& job, const Request& request) {
    if (request.user != caller.user)
        fail(Fault::forbidden, "job {} belongs to {}; you can rerun only your own jobs", job.id(), request.user);
    if (request.needs_terminal || request.needs_input)
        fail(Fault::refused, "job {} was fed by the `berth run` that started it; run it again", job.id());
}

std::vector<Slice> slices_of(const JobTable& table, const Caller& caller, const IdRanges& ranges) {
    std::vector<Slice> slices;
    const auto add = [&](const Job& jobs) {
        Request request = request_to_repeat(jobs, *table.batch(jobs.batch));
        check(caller, jobs, request);
        Slice* last = slices.empty() ? nullptr : &slices.back();
        if (last != nullptr && last->batch == jobs.batch && last->ids.last + 1 == jobs.id() &&
            last->request == request) {
            last->ids.last = jobs.ids.last;
        } else if (slices.size() < most_slices) {
            slices.push_back({jobs.ids, jobs.batch, std::move(request)});
        } else {
            fail(Fault::too_large, "that is over the limit of {} submissions at once; rerun fewer", most_slices);
        }
    };
    for (const IdRange ids : ranges) table.each_run(ids, {}, add);
    return slices;
}

void require_room_for(JobTable& table, const Caller& caller, const std::vector<Slice>& slices) {
    table.require_room_on_disk();
    Backlog trial = table.backlog_of(caller.user);
    for (const Slice& slice : slices) {
        Batch batch = *table.batch(slice.batch);
        batch.ids = slice.ids;
        const Job jobs{.ids = slice.ids, .request = slice.request};
        trial.require_room_for(batch);
        trial.require_room_for(jobs, batch);
        trial.count(batch, 1);
        trial.count(jobs, batch, 1);
    }
}

Job queue_again(JobTable& table, const Caller& caller, const Slice& slice, const std::string& key) {
    const auto original = table.batch(slice.batch);
    Batch batch = *original;
    batch.ids = {table.last_id() + 1, table.last_id() + slice.ids.size()};
    batch.first_index = original->index_of(slice.ids.first);
    batch.request = slice.request;
    batch.is_rerun = true;
    batch.submitted_at = table.now();
    batch.after = batch.after_any = {};
    batch.refusals = {};
    batch.tally = {};
    batch.noted_job = {};
    Strings lines;
    for (JobId id = slice.ids.first; batch.command.empty() && id <= slice.ids.last; ++id)
        lines.push_back(table.store().line(id));
    const Job jobs = waiting(table, {.ids = batch.ids, .batch = batch.id(), .queued_at = table.now()}, batch);
    Context context = table.store().context(slice.batch);
    context.named_files.clear();  // a rerun is meant to run them as they are now
    accept(table, caller, batch, context, key, {lines.begin(), lines.end()}, jobs);
    return jobs;
}

std::optional<std::string> warning_for(const JobTable& table, const Job& jobs) {
    if (const auto why = explain_if_unschedulable(table, jobs, *table.batch(jobs.batch)))
        return "unschedulable: " + why->summary;
    return jobs.approval ? std::optional("held for approval: " + jobs.approval->rule) : std::nullopt;
}

}  // namespace

api::Changed rerun(JobTable& table, const Caller& caller, const api::RerunRequest& request) {
    const IdRanges originals = parse_ids(request.ids);
    table.require_known(originals);
    std::vector<Slice> slices = slices_of(table, caller, originals);
    std::set<std::string> warnings;
    int64_t count = 0;
    for (Slice& slice : slices) {
        for (auto& warning : revise_request(table, caller, request.resources, slice.request)) warnings.insert(warning);
        count += slice.ids.size();
    }
    // A client that lost the answer asks again, and must not get a second set of jobs.
    std::string key = stored_key(caller, request.key);
    const auto earlier = key.empty() ? std::nullopt : table.store().batch_with_key(key);
    if (!earlier) require_room_for(table, caller, slices);
    const JobId first = earlier.value_or(table.last_id() + 1);
    std::vector<Job> queued;
    for (const Slice& slice : earlier ? std::vector<Slice>() : slices)
        queued.push_back(queue_again(table, caller, slice, std::exchange(key, "")));
    for (const Job& jobs : queued) {
        if (auto warning = warning_for(table, jobs)) warnings.insert(*warning);
    }
    return {count, format_ids({{first, first + count - 1}}), {warnings.begin(), warnings.end()}};
}

}  // namespace berth::core
