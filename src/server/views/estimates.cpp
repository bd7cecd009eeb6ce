#include "server/views/estimates.h"

namespace berth::views {
namespace {

bool waits_for_a_cluster(const Why& why) {
    return why.reason == Reason::pool_pending || why.reason == Reason::pool_backoff;
}

bool may_have_an_estimate(const Why& why) {
    return why.verdict == Verdict::waiting || why.verdict == Verdict::running || why.verdict == Verdict::startable;
}

std::string why_no_start(const sched::Forecast& forecast, const Why& why) {
    if (waits_for_a_cluster(why)) return "that depends on the cluster's own queue";
    std::vector<JobId> endless;
    std::ranges::copy_if(why.blocked_by, std::back_inserter(endless),
                         [&](JobId id) { return std::ranges::binary_search(forecast.endless, id); });
    const bool waits_for_a_machine = why.reason <= Reason::foreign_memory;
    if (forecast.is_cut_short && !waits_for_a_machine && (endless.empty() || endless.size() < why.blocked_by.size())) {
        return fmt::format("it is too far back; the estimates cover only the next {}",
                           counted(forecast.jobs_started, "job"));
    }
    const bool waits_for_any =
        why.reason == Reason::quota || why.reason == Reason::throttled || why.reason == Reason::reserved;
    if (endless.empty() && waits_for_any) endless = forecast.endless;
    if (endless.empty()) return "nothing says when what it waits for will be over";
    return fmt::format("there is nothing to go by for {}: no --time, and no job like it has succeeded yet",
                       name_jobs(ranges_of(endless)));
}

}  // namespace

const sched::Forecast* usable_forecast(const core::State& state) {
    const sched::Forecast* forecast = state.jobs.forecast();
    const bool is_usable =
        forecast != nullptr && std::chrono::abs(state.now() - forecast->made_at) < oldest_usable_forecast;
    return is_usable ? forecast : nullptr;
}

sched::Estimate estimate_for(const core::State& state, JobId id, const Why& why) {
    const sched::Forecast* forecast = usable_forecast(state);
    if (forecast == nullptr || !may_have_an_estimate(why) || waits_for_a_cluster(why)) return {};
    const auto found = forecast->estimates.find(id);
    if (found == forecast->estimates.end()) return {};
    const auto not_past = [&](std::optional<Time> time) {
        return time ? std::max<std::optional<Time>>(time, state.now()) : time;
    };
    return {why.verdict == Verdict::running ? std::nullopt : not_past(found->second.start),
            not_past(found->second.end)};
}

Why with_estimate(const core::State& state, JobId id, Why why) {
    const auto [start, end, cards] = estimate_for(state, id, why);
    why.estimated_start = start;
    why.estimated_end = end;
    if (end || !may_have_an_estimate(why)) return why;
    const sched::Forecast* forecast = usable_forecast(state);
    if (forecast == nullptr || id > forecast->last_job) {
        why.no_estimate = "it is still being worked out; ask again";
    } else if (!start && why.verdict != Verdict::running) {
        why.no_estimate = why_no_start(*forecast, why);
    } else if (std::ranges::binary_search(forecast->endless, id)) {
        why.no_estimate = "there is nothing to go by: it has no --time, and no job like it has succeeded yet";
    } else {
        why.no_estimate = "it is stopped before its end, and nothing says when or whether it goes on";
    }
    return why;
}

std::optional<Time> estimated_end_of(const core::State& state, IdRange ids) {
    const sched::Forecast* forecast = usable_forecast(state);
    if (forecast == nullptr) return std::nullopt;
    std::optional<Time> last;
    for (const IdRange open : state.jobs.unfinished().within(ids)) {
        auto entry = forecast->estimates.find(open.first);
        for (JobId id = open.first; id <= open.last; ++id, ++entry) {
            if (entry == forecast->estimates.end() || entry->first != id || !entry->second.end) return std::nullopt;
            last = std::max({last, entry->second.end, std::optional(state.now())});
        }
    }
    return last;
}

}  // namespace berth::views
