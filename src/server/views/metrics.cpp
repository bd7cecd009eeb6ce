#include "server/views/metrics.h"

#include "server/core/jobs/waiting/explanation.h"
#include "server/views/approvals.h"
#include "server/views/fleet_views.h"

namespace berth::views {
namespace {

using Series = std::map<std::string, double>;  // by labels

std::string label(const char* name, std::string_view value) {
    std::string text = std::string(name) + "=\"";
    for (const char letter : value) {
        if (letter == '\\' || letter == '"' || letter == '\n') text += '\\';
        text += letter == '\n' ? 'n' : letter;
    }
    return text + '"';
}

// A series that is always there, if only as zero, is easier to alert on.
template <class Enum>
Series zero_for_each(const char* name) {
    Series series;
    boost::mp11::mp_for_each<boost::describe::describe_enumerators<Enum>>(
        [&](auto entry) { series[label(name, entry.name)] = 0; });
    return series;
}

void add(std::string& text, std::string_view name, const char* help, const Series& series) {
    text += fmt::format("# HELP berth_{0} {1}\n# TYPE berth_{0} {2}\n", name, help,
                        name.ends_with("_total") ? "counter" : "gauge");
    for (const auto& [labels, value] : series) {
        text += fmt::format("berth_{}{} {}\n", name, labels.empty() ? "" : "{" + labels + "}", value);
    }
}

// The queued jobs that wait for no other job.
struct Ready {
    Series by_reason = zero_for_each<Reason>("reason");
    double count = 0;
    double seconds_waited = 0;
    double longest_wait = 0;

    void add(const std::string& reason, double jobs, Duration waited) {
        by_reason[reason] += jobs;
        count += jobs;
        seconds_waited += jobs * as_seconds(waited);
        longest_wait = std::max(longest_wait, as_seconds(waited));
    }
};

std::string reason_label(const core::State& state, const Job& job) {
    const auto reason = core::explain_job(state.jobs, job).reason;
    return label("reason", reason ? code_of(*reason) : "none");
}

// One question for each job that has room reserved or a pool worker coming, and one for each shape. Past
// `most_questions`, a run is counted with the one before it in the queue, which asks for nearly the same.
Ready ready_jobs(const core::State& state) {
    constexpr int64_t most_questions = 2000;
    const sched::Scheduler& scheduler = state.scheduler();
    const auto& seats = scheduler.demand(state.now()).seats;
    int64_t runs = 0;
    for (const auto& [user, line] : scheduler.queue().lines()) line.each([&](const sched::QueuedRun&) { ++runs; });
    Ready ready;
    const sched::QueuedRun* asked = nullptr;
    std::string reason;
    int64_t runs_since_asked = 0;
    const auto count = [&](const sched::QueuedRun& run) {
        const IdRange ids = run.jobs.ids;
        const Duration waited = state.now() - run.jobs.since;
        int64_t unseated = ids.size();
        for (auto seat = seats.lower_bound(ids.first); seat != seats.end() && seat->first <= ids.last;
             ++seat, --unseated)
            ready.add(reason_label(state, state.jobs.get(seat->first)), 1, waited);
        if (unseated == 0) return;
        const bool is_due = ++runs_since_asked > runs / most_questions;
        if (asked == nullptr || (is_due && (asked->family != run.family || asked->amounts != run.amounts))) {
            reason = reason_label(state, state.jobs.get(ids.last));
            asked = &run;
            runs_since_asked = 0;
        }
        ready.add(reason, static_cast<double>(unseated), waited);
    };
    for (const auto& [user, line] : scheduler.queue().lines()) line.each(count);
    for (const auto& [id, node] : state.scheduler().fleet().nodes()) {
        for (const sched::Reservation& reservation : node.reservations) {
            const Job job = state.jobs.get(reservation.job);
            ready.add(reason_label(state, job), 1, state.now() - job.queued_at);
        }
    }
    return ready;
}

void add_jobs(std::string& text, const core::State& state) {
    const auto count = [&](JobState wanted) { return static_cast<double>(state.jobs.count_unfinished(wanted)); };
    const double held = count(JobState::held);
    const double queued = count(JobState::queued);
    add(text, "jobs", "Unfinished jobs.",
        {{label("state", "held"), held},
         {label("state", "queued"), queued},
         {label("state", "running"), count(JobState::running)}});
    add(text, "jobs_submitted_total", "Jobs ever accepted.",
        {{"", static_cast<double>(state.jobs.last_id() - state.jobs.count_skipped_ids())}});

    Ready ready = ready_jobs(state);
    const auto unapproved = static_cast<double>(count_awaiting_approval(state));
    double early = 0;
    const auto held_for_failures = static_cast<double>(state.jobs.count_held_for_failures());
    for (const auto& [time, ids] : state.jobs.deadlines().of(core::Due::begin)) {
        const Job job = state.jobs.get(ids.first);
        if (job.state == JobState::queued && !job.awaits_dependencies) early += static_cast<double>(ids.size());
    }
    ready.by_reason[label("reason", "begin")] += early;
    ready.by_reason[label("reason", "max_failures")] += held_for_failures;
    const auto awaiting = static_cast<double>(state.jobs.count_awaiting_checkpoints());
    if (awaiting > 0) ready.by_reason[label("reason", "checkpoints_away")] += awaiting;
    const auto unserved = static_cast<double>(state.jobs.count_awaiting_service());
    if (unserved > 0) ready.by_reason[label("reason", "service")] += unserved;
    ready.by_reason[label("reason", "dependency")] += std::max(0.0, queued - ready.count - early - awaiting - unserved);
    ready.by_reason[label("reason", "approval")] += unapproved;
    ready.by_reason[label("reason", "hold")] += held - unapproved - held_for_failures;
    add(text, "jobs_waiting", "Queued and held jobs, by the scheduler's reason.", ready.by_reason);
    add(text, "wait_longest_seconds", "The longest wait so far among queued jobs that depend on no other.",
        {{"", ready.longest_wait}});
    add(text, "wait_mean_seconds", "The mean wait so far of the same jobs.",
        {{"", ready.seconds_waited / std::max(1.0, ready.count)}});
}

void add_ends(std::string& text, const core::State& state) {
    Series ended, failed = zero_for_each<EndReason>("reason");
    for (const JobState each : {JobState::succeeded, JobState::failed, JobState::cancelled})
        ended[label("state", code_of(each))] = 0;
    for (const auto& [end, count] : state.jobs.ends()) {
        ended[label("state", code_of(end.first))] += static_cast<double>(count);
        if (end.first == JobState::failed) failed[label("reason", code_of(end.second))] += static_cast<double>(count);
    }
    add(text, "jobs_ended_total", "Jobs that have ended since the server started.", ended);
    add(text, "jobs_failed_total", "Those of them that failed, by their end reason.", failed);
}

void add_idle_jobs(std::string& text, const core::State& state) {
    const auto is_idle = [](const auto& entry) { return entry.second.summary.idle_now > 0s; };
    add(text, "jobs_idle", "Running jobs that have the note `idle`.",
        {{"", static_cast<double>(std::ranges::count_if(state.jobs.meters(), is_idle))}});
}

void add_workers(std::string& text, const core::State& state) {
    Series workers = zero_for_each<WorkerState>("state");
    Series cards, available, claimed, total, used, foreign, jobs, unhealthy, busy, power, temperature;
    for (const api::WorkerView& worker : view_workers(state)) {
        ++workers[label("state", code_of(worker.state))];
        for (const api::CardView& card : worker.cards) {
            // Each rented worker has a new name, so a pool's cards are added up.
            const std::string labels =
                worker.pool ? label("pool", *worker.pool)
                            : label("worker", worker.name) + ',' + label("card", std::to_string(card.index));
            double& share = claimed[labels];
            for (const api::CardJob& job : card.jobs) share += job.share;
            ++cards[labels];
            available[labels] += card.available ? 1 : 0;
            jobs[labels] += static_cast<double>(card.jobs.size());
            total[labels] += static_cast<double>(card.vram_bytes);
            foreign[labels] += static_cast<double>(card.foreign_bytes);
            if (card.used_bytes) used[labels] += static_cast<double>(*card.used_bytes);
            unhealthy[labels] += card.health == CardHealth::unhealthy ? 1 : 0;
            if (card.utilization) busy[labels] += *card.utilization;
            if (card.power_watts) power[labels] += *card.power_watts;
            if (card.temperature) temperature[labels] = std::max<double>(temperature[labels], *card.temperature);
        }
    }
    add(text, "workers", "Workers.", workers);
    add(text, "cards", "Cards.", cards);
    add(text, "cards_available", "Cards that are usable, healthy, switched on, and on a worker that is online.",
        available);
    add(text, "cards_claimed", "Cards that running jobs claim, with shares as fractions.", claimed);
    add(text, "cards_unhealthy", "Cards that are set aside.", unhealthy);
    add(text, "card_utilization", "The part of the time in which the card works; for a pool, the sum.", busy);
    add(text, "card_power_watts", "The card's power draw.", power);
    add(text, "card_temperature_celsius", "The card's temperature; for a pool, the highest.", temperature);
    add(text, "card_jobs", "Jobs on the card.", jobs);
    add(text, "card_memory_bytes", "The card's memory.", total);
    add(text, "card_memory_used_bytes", "Measured use, by jobs and by others.", used);
    add(text, "card_memory_foreign_bytes", "Use outside berth.", foreign);
}

void add_pools(std::string& text, const core::State& state) {
    Series workers, limit, demand, healthy;
    for (const api::PoolView& pool : view_pools(state)) {
        const std::string name = label("pool", pool.name);
        workers[name + ',' + label("state", "pending")] = static_cast<double>(pool.pending.size());
        workers[name + ',' + label("state", "running")] = static_cast<double>(pool.running.size());
        limit[name] = pool.max_workers;
        demand[name] = pool.demand;
        healthy[name] = pool.state == api::PoolState::ok ? 1 : 0;
    }
    add(text, "pool_workers", "The pool's allocations.", workers);
    add(text, "pool_max_workers", "The pool's limit.", limit);
    add(text, "pool_demand", "Further workers that the queue would fill; for a paused pool, once it is resumed.",
        demand);
    add(text, "pool_ok", "1 unless the pool is paused or backing off.", healthy);
}

}  // namespace

std::string render_metrics(const core::State& state) {
    std::string text;
    add(text, "build_info", "The server's version.", {{label("version", BERTH_VERSION), 1}});
    add_jobs(text, state);
    add_ends(text, state);
    add_idle_jobs(text, state);
    add_workers(text, state);
    add_pools(text, state);
    return text;
}

}  // namespace berth::views
