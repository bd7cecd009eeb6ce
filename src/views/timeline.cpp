#include "views/timeline.h"

#include <ranges>

#include "core/jobs/outcomes.h"

namespace berth::views {
namespace {

constexpr int64_t events_per_read = 500;
constexpr int64_t most_events = 20'000;
constexpr size_t most_ended_jobs = 2000;
constexpr size_t longest_title = 200;

// The end of an attempt is an event of that job alone. Moves `since` up if it has to stop short.
std::set<JobId> jobs_with_events(const store::Store& store, Time& since) {
    std::set<JobId> jobs;
    const int64_t newest = store.last_event();
    for (int64_t last = newest; last >= std::max<int64_t>(1, store.first_event()); last -= events_per_read) {
        const auto events = store.events_after(last - events_per_read, events_per_read, {});
        for (const Event& event : std::views::reverse(events)) {
            if (jobs.size() == most_ended_jobs || newest - event.seq >= most_events) since = std::max(since, event.at);
            if (event.at <= since) return jobs;
            if (event.first_id && event.first_id == event.last_id && event.kind != "submitted") {
                jobs.insert(*event.first_id);
            }
        }
    }
    return jobs;
}

std::string short_title(const core::State& state, const Batch& batch, JobId job) {
    const std::string title = title_of(fill_for_job(batch.name, batch, job), state.jobs.command_of(batch, job));
    return encode_utf8(decode_utf8(title.substr(0, longest_title)));
}

void add_stays(const core::State& state, const Job& job, Timeline& timeline) {
    for (const Attempt& attempt : job.attempts) {
        const auto ended_at =
            attempt.outcome ? std::optional(attempt.outcome->at.value_or(attempt.started_at)) : std::nullopt;
        if (ended_at && *ended_at <= timeline.from) continue;
        for (const CardClaim& card : attempt.claim.cards) {
            const auto batch = state.jobs.batch(job.batch);
            timeline.stays.push_back({job.id(), job.batch, short_title(state, *batch, job.id()), batch->request.user,
                                      attempt.worker, card.index, share_as_cards(card.share), attempt.started_at,
                                      ended_at, attempt.outcome ? core::describe_outcome(attempt) : "running"});
        }
    }
}

}  // namespace

Timeline view_timeline(const core::State& state, Time since) {
    std::set<JobId> jobs = jobs_with_events(state.store(), since);
    for (const auto& [id, node] : state.scheduler().fleet().nodes()) {
        for (const sched::RunningAttempt& attempt : node.attempts) {
            if (!attempt.claim.cards.empty()) jobs.insert(attempt.launch.job);
        }
    }
    Timeline timeline{since, state.now()};
    for (const JobId id : jobs) {
        if (const auto job = state.jobs.find(id)) add_stays(state, *job, timeline);
    }
    std::ranges::sort(timeline.stays, {},
                      [](const Stay& stay) { return std::tuple(stay.started_at, stay.job, stay.index); });
    return timeline;
}

}  // namespace berth::views
