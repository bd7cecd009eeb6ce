#include "sched/forecast.h"

#include "sched/downtime.h"
#include "sched/turns.h"

namespace berth::sched {
namespace {

// Slices and preemptions start a job again and again.
constexpr int64_t most_starts_in_a_forecast = 10 * most_jobs_in_a_forecast;
constexpr size_t most_gates_watched = 20 * most_jobs_in_a_forecast;
constexpr Duration horizon = 10 * 365 * 24h;

// Where the owners of a card's memory cannot be seen, what the running jobs claim is taken to go with them.
std::vector<CardReading> without_memory_of_unmeasured_jobs(const Node& node) {
    std::vector<CardReading> readings = node.readings;
    for (const RunningAttempt& attempt : node.attempts) {
        for (const CardClaim& card : attempt.claim.cards) {
            const auto reading = std::ranges::find(readings, card.uuid, &CardReading::uuid);
            if (reading != readings.end() && !measured_use(&*reading, attempt.launch))
                reading->unattributed -= std::min(reading->unattributed, card.vram);
        }
    }
    return readings;
}

bool is_stopped_to_run_again(const Node& node, const RunningAttempt& attempt, Time now) {
    const auto preempts_it = [&](const Reservation& reservation) {
        return reservation.preempts && contains(reservation.in_the_way, attempt.launch);
    };
    return std::ranges::any_of(node.reservations, preempts_it) ||
           stop_for_downtime(node, attempt, now).value_or(Time::max()) <= now;
}

class Rehearsal {
public:
    explicit Rehearsal(const Outset& outset)
        : scheduler_(outset.scheduler), unfinished_(outset.unfinished), now_(outset.now), forecast_{outset.now} {
        for (const auto& [id, node] : outset.scheduler.fleet().nodes()) {
            if (auto readings = without_memory_of_unmeasured_jobs(node); readings != node.readings)
                scheduler_.set_readings(node.spec.name, std::move(readings));
            for (const RunningAttempt& attempt : node.attempts) adopt(node, attempt);
        }
        std::vector<const QueuedRun*> deferred;
        for (const auto& [user, line] : outset.deferred.lines())
            line.each([&](const QueuedRun& run) { deferred.push_back(&run); });
        std::ranges::sort(deferred, {}, [](const QueuedRun* run) { return run->jobs.ids.first; });
        for (const QueuedRun* run : deferred) {
            if (awaiting_jobs_.size() + awaiting_time_.size() < most_gates_watched) {
                review({run, run->jobs.ids});
            } else {
                forecast_.is_cut_short = true;
            }
        }
    }

    // As in the server, a pass follows the passing of time, and each single end.
    Forecast run(const std::function<bool(const Forecast&)>& is_enough) {
        for (std::optional<Time> next = now_; next; next = next_moment()) {
            if (!has_room_for_more() || *next > forecast_.made_at + horizon || (is_enough && is_enough(forecast_))) {
                forecast_.is_cut_short = true;
                break;
            }
            now_ = std::max(now_, *next);
            while (!awaiting_time_.empty() && awaiting_time_.begin()->first <= now_)
                review(awaiting_time_.extract(awaiting_time_.begin()).mapped());
            pass();
            if (ends_.empty() || ends_.begin()->first > now_) continue;
            end(ends_.begin()->second);
            pass();
        }
        for (const auto& [launch, running] : running_) {
            if (!running.ends_at) forecast_.endless.push_back(launch.job);
        }
        return std::move(forecast_);
    }

private:
    struct Running {
        std::optional<Turn> job;  // Without it, the attempt only takes room.
        Time started_at;
        std::map<LaunchId, std::string> workers;
        std::optional<Time> done_at;  // It would be so then, if nothing stopped it.
        std::optional<Time> ends_at;
        bool is_stopped = false;
    };
    struct Deferred {
        const QueuedRun* run = nullptr;
        IdRange ids;
    };

    bool has_room_for_more() const {
        return forecast_.jobs_started < most_jobs_in_a_forecast && starts_ < most_starts_in_a_forecast;
    }

    std::optional<Time> next_moment() const {
        const Time next = std::min({ends_.empty() ? Time::max() : ends_.begin()->first,
                                    awaiting_time_.empty() ? Time::max() : awaiting_time_.begin()->first,
                                    scheduler_.next_pass_at().value_or(Time::max())});
        return next == Time::max() ? std::nullopt : std::optional(next);
    }

    void adopt(const Node& node, const RunningAttempt& attempt) {
        const LaunchId first = attempt.first_launch();
        const auto [entry, is_new] = running_.try_emplace(first, Running{.started_at = attempt.started_at});
        Running& running = entry->second;
        running.workers[attempt.launch] = node.spec.name;
        // One whose log is still on its way has no claim left. What becomes of any other that is stopping is unknown.
        const bool is_over = attempt.stopping && attempt.claim.millicpus == 0 && attempt.claim.cards.empty();
        if (is_new && attempt.origin &&
            (!attempt.stopping || is_over || is_stopped_to_run_again(node, attempt, now_))) {
            Turn& job = running.job.emplace(*attempt.origin);
            Request& request = job.shape.request;
            // Its time limit may have been edited since it started.
            request.time.reset();
            if (attempt.ends_by) request.time = *attempt.ends_by - request.grace - attempt.started_at;
            job.run.next_launch = first.number + attempt.nodes;
            const Duration so_far = std::max(0ms, now_ - attempt.started_at);
            if (const auto left = scheduler_.lengths().time_left(job.run.background, request, so_far))
                running.done_at = now_ + *left;
            if (is_over) running.done_at = now_;
            const Time limit = request.time ? attempt.started_at + *request.time : Time::max();
            if (running.done_at) plan_end(first, std::max(now_, std::min(*running.done_at, limit)));
            forecast_.estimates.try_emplace(first.job);
        }
        if (attempt.stopping) stop(first);
    }

    void plan_end(LaunchId first, Time at) {
        Running& running = running_.at(first);
        if (running.ends_at) ends_.erase({*running.ends_at, first});
        running.ends_at = at;
        ends_.emplace(at, first);
        if (running.job) forecast_.estimates[first.job].end = at == running.done_at ? running.done_at : std::nullopt;
    }

    // Most jobs stop at once, well within their grace.
    void stop(LaunchId first) {
        running_.at(first).is_stopped = true;
        plan_end(first, now_);
    }

    void pass() {
        if (!has_room_for_more() || !scheduler_.needs_pass(now_)) return;
        const Decisions decisions =
            scheduler_.schedule(now_, static_cast<size_t>(most_jobs_in_a_forecast - forecast_.jobs_started));
        for (const Start& start : decisions.starts) {
            const Node& node = *scheduler_.fleet().find(start.worker);
            if (!forecast_.estimates.contains(start.launch.job))
                ++forecast_.jobs_started, forecast_.estimates[start.launch.job].start = now_;
            if (Estimate& estimate = forecast_.estimates[start.launch.job]; estimate.start == now_) {
                for (const CardClaim& card : node.attempt(start.launch)->claim.cards)
                    estimate.cards.push_back({start.worker, card.index, card.share});
            }
            starts_ += start.rank == 0 ? 1 : 0;
            adopt(node, *node.attempt(start.launch));
        }
        for (const Preemption& preemption : decisions.preemptions)
            stop(std::prev(running_.upper_bound(preemption.victim))->first);
    }

    void end(LaunchId first) {
        Running ended = std::move(running_.extract(first).mapped());
        ends_.erase({ended.ends_at.value(), first});
        for (const auto& [launch, worker] : ended.workers) scheduler_.vacate(worker, launch, now_);
        if (!ended.job) return;
        if (ended.done_at.value_or(Time::max()) > now_) {
            Waiting& job = ended.job->run;
            job.since = now_;
            job.background.has_run += now_ - ended.started_at;
            job.background.slices_used += ended.is_stopped ? 0 : 1;
            return scheduler_.enqueue(ended.job->shape, job);
        }
        unfinished_.remove(IdRange::only(first.job));
        while (const auto waiting = awaiting_jobs_.extract(first.job)) review(waiting.mapped());
    }

    // Queues the jobs, or notes the one thing that they wait for next.
    void review(const Deferred& jobs) {
        const Gate& gate = *jobs.run->jobs.gate;
        for (const IdRange ids : gate.after) {
            if (const auto last = unfinished_.last_within(ids)) return void(awaiting_jobs_.emplace(*last, jobs));
        }
        if (gate.not_before > now_) return void(awaiting_time_.emplace(*gate.not_before, jobs));
        IdRange rest = jobs.ids;
        if (const auto distance = gate.distance_to_parent) {
            int64_t watched = 0;
            for (const IdRange parents : unfinished_.within(jobs.ids.moved_by(*distance))) {
                enqueue({jobs.run, {rest.first, parents.first - *distance - 1}});
                rest.first = parents.last - *distance + 1;
                for (JobId id = parents.first; id <= parents.last && watched++ < most_jobs_in_a_forecast; ++id)
                    awaiting_jobs_.emplace(id, Deferred{jobs.run, IdRange::only(id - *distance)});
            }
        }
        enqueue({jobs.run, rest});
    }

    void enqueue(const Deferred& jobs) {
        if (jobs.ids.size() <= 0) return;
        Waiting waiting = jobs.run->jobs;
        waiting.ids = jobs.ids;
        waiting.since = now_;
        scheduler_.enqueue(jobs.run->shape(), std::move(waiting));
    }

    Scheduler scheduler_;
    IdSet unfinished_;
    Time now_;
    Forecast forecast_;
    std::map<LaunchId, Running> running_;  // These are by their first launches.
    std::set<std::pair<Time, LaunchId>> ends_;
    std::multimap<JobId, Deferred> awaiting_jobs_;
    std::multimap<Time, Deferred> awaiting_time_;

    int64_t starts_ = 0;
};

}  // namespace

Outset::Outset(Scheduler from, Queue deferred_jobs, IdSet unfinished_jobs, Time at)
    : scheduler(std::move(from)), deferred(std::move(deferred_jobs)), unfinished(std::move(unfinished_jobs)), now(at) {
    // A summary is worked out when it is first asked for, which would be a write to a shared branch.
    for (const auto& [user, line] : scheduler.queue().lines()) line.root()->summary();
}

Forecast forecast(const Outset& outset, const std::function<bool(const Forecast&)>& is_enough) {
    return Rehearsal(outset).run(is_enough);
}

}  // namespace berth::sched
