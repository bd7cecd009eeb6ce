#include "core/rerun.h"

#include "core/admission.h"
#include "core/explanation.h"
#include "core/submission.h"

namespace berth::core {
namespace {

// Each becomes a submission of its own, with a copy of its command and its environment.
constexpr size_t most_parts = 1000;

// Consecutive jobs of one batch that ask for the same.
struct Part {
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

std::vector<Part> parts_of(State& state, const Caller& caller, const IdRanges& ranges) {
    std::vector<Part> parts;
    const auto add = [&](const Job& jobs) {
        Request request = request_to_repeat(jobs, *batch_of(state, jobs.batch));
        check(caller, jobs, request);
        Part* last = parts.empty() ? nullptr : &parts.back();
        if (last != nullptr && last->batch == jobs.batch && last->ids.last + 1 == jobs.id() &&
            last->request == request) {
            last->ids.last = jobs.ids.last;
        } else if (parts.size() < most_parts) {
            parts.push_back({jobs.ids, jobs.batch, std::move(request)});
        } else {
            fail(Fault::too_large, "that is over the limit of {} submissions at once; rerun fewer", most_parts);
        }
    };
    for (const IdRange ids : ranges) each_run(state, ids, {}, add);
    return parts;
}

// Returns a warning if the new jobs cannot start as things are.
std::optional<std::string> queue_again(State& state, const Caller& caller, const Part& part, const std::string& key) {
    const auto original = batch_of(state, part.batch);
    Batch batch = *original;
    batch.ids = {state.last_id + 1, state.last_id + part.ids.size()};
    batch.first_index = original->index_of(part.ids.first);
    batch.request = part.request;
    batch.is_rerun = true;
    batch.submitted_at = state.now;
    batch.after = batch.after_any = {};
    batch.refusals = {};
    batch.tally = {};
    batch.noted_job = {};
    Strings lines;
    for (JobId id = part.ids.first; batch.command.empty() && id <= part.ids.last; ++id)
        lines.push_back(state.store.line(id));
    const Job jobs = waiting(state, {.ids = batch.ids, .batch = batch.id(), .queued_at = state.now}, batch);
    accept(state, caller, batch, state.store.context(part.batch), key, {lines.begin(), lines.end()}, jobs);
    if (const auto why = explain_if_unschedulable(state, jobs, batch)) return "unschedulable: " + why->summary;
    return jobs.approval ? std::optional("held for approval: " + jobs.approval->rule) : std::nullopt;
}

}  // namespace

api::Changed rerun(State& state, const Caller& caller, const api::RerunRequest& request) {
    const IdRanges originals = parse_ids(request.ids);
    require_known_ids(state, originals);
    std::vector<Part> parts = parts_of(state, caller, originals);
    std::set<std::string> warnings;
    int64_t count = 0;
    for (Part& part : parts) {
        for (auto& warning : revise_request(state, caller, request.resources, part.request)) warnings.insert(warning);
        count += part.ids.size();
    }
    // A client that lost the answer asks again, and must not get a second set of jobs.
    std::string key = stored_key(caller, request.key);
    const auto earlier = key.empty() ? std::nullopt : state.store.batch_with_key(key);
    const JobId first = earlier.value_or(state.last_id + 1);
    for (const Part& part : earlier ? std::vector<Part>() : parts) {
        if (auto warning = queue_again(state, caller, part, std::exchange(key, ""))) warnings.insert(*warning);
    }
    return {count, format_ids({{first, first + count - 1}}), {warnings.begin(), warnings.end()}};
}

}  // namespace berth::core
