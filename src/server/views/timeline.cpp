#include "server/views/timeline.h"

#include <ranges>

#include "base/json_mapping.h"
#include "model/ending.h"
#include "server/core/jobs/running/attempt_text.h"
#include "server/views/estimates.h"
#include "server/views/page_budget.h"

namespace berth::views {
namespace {

constexpr int64_t events_per_read = 500;
constexpr int64_t most_events = 100'000;
constexpr size_t most_ended_jobs = 2000;
constexpr size_t most_expected_jobs = 1000;
constexpr size_t longest_title = 200;

// The end of an attempt is an event of that job alone. Cuts the timeline short if there are too many.
std::set<JobId> card_jobs_with_events(const store::Store& store, Timeline& timeline) {
    std::set<JobId> jobs;
    std::set<JobId> looked_at;
    const int64_t newest = store.last_event();
    for (int64_t last = newest; last >= std::max<int64_t>(1, store.first_event()); last -= events_per_read) {
        const auto events = store.events_after(last - events_per_read, events_per_read, {});
        for (const Event& event : std::views::reverse(events)) {
            if (event.at <= timeline.from) return jobs;
            if (jobs.size() == most_ended_jobs || newest - event.seq >= most_events) {
                timeline.from = event.at;
                timeline.is_cut = true;
                return jobs;
            }
            const bool is_of_one_job = event.first_id && event.first_id == event.last_id && event.kind != "submitted";
            if (is_of_one_job && looked_at.insert(*event.first_id).second && store.has_held_cards(*event.first_id))
                jobs.insert(*event.first_id);
        }
    }
    return jobs;
}

// Once the budget is spent, a batch is not read again just for a title.
class Titles {
public:
    explicit Titles(const core::State& state) : state_(state) {}

    // The job's title and its user.
    std::pair<std::string, std::string> of(const Job& job) {
        if (budget_.is_spent()) return {name_jobs({job.ids}), ""};
        const auto batch = state_.jobs.batch(job.batch);
        budget_.spend(*batch);
        const std::string title =
            title_of(fill_for_job(batch->name, *batch, job.id()), state_.jobs.command_of(*batch, job.id()));
        return {encode_utf8(decode_utf8(title.substr(0, longest_title))), batch->request.user};
    }

private:
    const core::State& state_;
    PageBudget budget_;
};

void add_stays(const Job& job, Titles& titles, Timeline& timeline) {
    std::optional<std::pair<std::string, std::string>> title_and_user;
    for (int number = 0; const Attempt& attempt : job.attempts) {
        ++number;
        const std::string outcome = attempt.ended_at() ? core::describe_outcome(attempt) : "running";
        for (const AttemptPart& part : attempt.parts) {
            const auto ended_at =
                part.outcome ? std::optional(part.outcome->at.value_or(part.started_at)) : std::nullopt;
            if (ended_at && *ended_at <= timeline.from) continue;
            for (const CardClaim& card : part.claim.cards) {
                if (!title_and_user) title_and_user = titles.of(job);
                timeline.stays.push_back({job.id(), job.batch, title_and_user->first, title_and_user->second,
                                          part.worker, card.index, share_as_cards(card.share), part.started_at,
                                          ended_at, outcome, part.outcome && has_succeeded(*part.outcome),
                                          has_ended_badly(part), number, attempt.rank_of(part), std::nullopt,
                                          part.use ? part.use->idle_since(timeline.from) : Duration()});
            }
        }
    }
}

void add_expected_stays(const core::State& state, const sched::Forecast& forecast, Time until, Titles& titles,
                        Timeline& timeline) {
    for (Stay& stay : timeline.stays) {
        const auto estimate = forecast.estimates.find(stay.job);
        if (!stay.ended_at && estimate != forecast.estimates.end()) stay.estimated_end = estimate->second.end;
    }
    std::multimap<Time, JobId> starts;
    for (const auto& [id, estimate] : forecast.estimates) {
        if (estimate.start && *estimate.start < until && !estimate.cards.empty()) starts.emplace(*estimate.start, id);
    }
    if (starts.size() > most_expected_jobs)
        timeline.expected_until = std::next(starts.begin(), most_expected_jobs)->first;
    for (const auto& [start, id] : starts | std::views::take(most_expected_jobs)) {
        auto job = state.jobs.find(id);
        if (!job || job->state != JobState::queued) continue;
        job->ids = IdRange::only(id);
        const auto [title, user] = titles.of(*job);
        const sched::Estimate& estimate = forecast.estimates.at(id);
        for (const auto& [worker, index, share] : estimate.cards) {
            timeline.stays.push_back({.job = id,
                                      .batch = job->batch,
                                      .title = title,
                                      .user = user,
                                      .worker = worker,
                                      .index = index,
                                      .share = share_as_cards(share),
                                      .started_at = std::max(start, state.now()),
                                      .outcome = "expected",
                                      .estimated_end = estimate.end});
        }
    }
}

}  // namespace

Timeline view_timeline(const core::State& state, Time since, Duration ahead) {
    Timeline timeline{since, state.now()};
    std::set<JobId> jobs = card_jobs_with_events(state.store(), timeline);
    for (const auto& [id, node] : state.scheduler().fleet().nodes()) {
        for (const sched::RunningAttempt& attempt : node.attempts) {
            if (!attempt.claim.cards.empty()) jobs.insert(attempt.launch.job);
        }
    }
    Titles titles(state);
    for (const JobId id : jobs) {
        if (const auto job = state.jobs.find(id)) add_stays(state.jobs.with_latest_use(*job), titles, timeline);
    }
    if (const sched::Forecast* forecast = ahead > 0s ? usable_forecast(state) : nullptr)
        add_expected_stays(state, *forecast, state.now() + ahead, titles, timeline);
    std::ranges::sort(timeline.stays, {},
                      [](const Stay& stay) { return std::tuple(stay.started_at, stay.job, stay.index); });
    return timeline;
}

}  // namespace berth::views

BERTH_JSON(berth::views::Timeline);
