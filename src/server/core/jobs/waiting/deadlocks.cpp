#include "server/core/jobs/waiting/deadlocks.h"

#include <array>

#include "sched/describe.h"
#include "sched/explain.h"
#include "server/core/jobs/running/dispatch.h"
#include "server/core/jobs/waiting/dependencies.h"

namespace berth::core {
namespace {

constexpr Duration pause_between_searches = 5s;
constexpr size_t most_runs_examined = 256;
constexpr int64_t most_runs_of_a_range = 8;

// Visits the unfinished runs in `unread`, to which `visit` may add, until that returns false. It goes deep first, since
// a thousand clients often wait for one job.
bool follow_waits(const JobTable& table, IdRanges unread, const std::function<bool(const Job&, IdRanges&)>& visit) {
    std::set<JobId> seen;
    while (!unread.empty() && seen.size() < most_runs_examined) {
        const IdRanges open = table.unfinished().within(unread.back());
        unread.pop_back();
        for (const IdRange ids : open | std::views::take(most_runs_of_a_range)) {
            if (seen.contains(ids.first) && ids.size() == 1) continue;
            for (const Job& job : table.store().jobs(ids, most_runs_of_a_range)) {
                if (seen.insert(job.id()).second && !visit(job, unread)) return false;
            }
        }
    }
    return true;
}

// The answer, if nothing but the end of a job that runs in `trial` could let this one start.
std::optional<Why> find_blockage(const JobTable& table, const sched::Scheduler& trial, const Job& job,
                                 const Batch& batch) {
    Why why = sched::explain(trial, shape_of(job, batch), job.id(), table.now(), sched::PoolSeat::left_open);
    const auto is_hopeless = [](const WorkerAnswer& answer) {
        constexpr std::array lacks{Reason::cards_busy, Reason::cpus_busy, Reason::memory_busy,
                                   Reason::job_limit,  Reason::quota,     Reason::pool_full};
        return answer.fit != Fit::later || contains(lacks, answer.reason);
    };
    const bool is_blocked = why.verdict == Verdict::waiting &&
                            (why.reason == Reason::quota || std::ranges::all_of(why.workers, is_hopeless));
    return is_blocked ? std::optional(std::move(why)) : std::nullopt;
}

std::optional<Why> find_blockage_after(const JobTable& table, const Job& first, const Batch& first_batch,
                                       const Job& second, const Batch& second_batch) {
    sched::Scheduler trial = table.scheduler().with_only({}, table.now());
    trial.enqueue(shape_of(first, first_batch), {IdRange::only(table.last_id() + 2), table.now(), 1});
    if (trial.fill(table.now()).starts.empty()) return std::nullopt;
    return find_blockage(table, trial, second, second_batch);
}

// The service, and those that it needs in turn.
std::set<JobId> chain_of(const JobTable& table, JobId service) {
    std::set<JobId> chain;
    for (auto job = table.find(service); job && chain.insert(job->id()).second;) {
        const std::optional<JobId> needed = table.batch(job->batch)->needs;
        job = needed ? table.find(*needed) : std::nullopt;
    }
    return chain;
}

// The jobs in line that the clients wait for, or are. It is empty if something that they wait for runs.
std::vector<Job> find_front(const JobTable& table, const ServiceEntry& entry) {
    IdRanges unread;
    for (const JobId batch : entry.clients) {
        const bool is_running = table.live_batches().at(batch)[static_cast<size_t>(JobState::running)] > 0;
        // A client that is a service itself gets nowhere without clients of its own.
        if (is_running && !table.batch(batch)->service) return {};
        unread.push_back(table.batch(batch)->ids);
    }
    std::vector<Job> front;
    const bool stands_still = follow_waits(table, std::move(unread), [&](const Job& job, IdRanges& next) {
        const auto batch = table.batch(job.batch);
        if (job.state != JobState::queued) return job.state == JobState::held || batch->service.has_value();
        if (job.awaits_dependencies) std::ranges::copy(awaited_by(table, *batch, job.id()), std::back_inserter(next));
        if (job.awaits_service && !job.awaits_dependencies) next.push_back(IdRange::only(batch->needs.value()));
        if (job.makes_way_for) next.push_back(*job.makes_way_for);
        if (job.is_in_line()) front.push_back(job);
        return true;
    });
    return stands_still ? front : std::vector<Job>();
}

// The services whose clients can get nowhere for as long as all of them run, each with what it waits for.
std::map<JobId, std::vector<Job>> find_stuck_services(const JobTable& table, std::set<JobId>& staying) {
    std::map<JobId, std::vector<Job>> stuck;
    for (const auto& [id, entry] : table.services()) {
        if (auto front = entry.endpoint ? find_front(table, entry) : std::vector<Job>(); !front.empty())
            stuck[id] = std::move(front);
    }
    for (bool has_shrunk = true; has_shrunk && !stuck.empty();) {
        staying.clear();
        for (const auto& [id, front] : stuck) staying.merge(chain_of(table, id));
        const sched::Scheduler trial = table.scheduler().with_only(staying, table.now());
        const auto is_blocked = [&](const Job& job) {
            return find_blockage(table, trial, job, *table.batch(job.batch)).has_value();
        };
        has_shrunk =
            std::erase_if(stuck, [&](const auto& entry) { return !std::ranges::all_of(entry.second, is_blocked); }) > 0;
    }
    return stuck;
}

void make_way(JobTable& table, JobId id, IdRange jobs) {
    const Job before = table.get(id);
    if (before.state != JobState::running || table.batch(before.batch)->request.needs_its_client()) return;
    Job after = before;
    after.makes_way_for = jobs;
    after.requeue_requested = true;
    stop_attempt(
        table, before, std::move(after), StopCause::requeue,
        {.kind = "requeuing",
         .detail = fmt::format("to make way for {}, since none of its clients could start", name_jobs({jobs}))});
}

std::set<JobId> services_needed_by(const JobTable& table, const Job& jobs) {
    const std::optional<JobId> needed = table.batch(jobs.batch)->needs;
    return needed ? chain_of(table, *needed) : std::set<JobId>();
}

std::optional<Why> find_blockage_by(const JobTable& table, const Job& jobs, const Batch& batch,
                                    const std::set<JobId>& services) {
    return find_blockage(table, table.scheduler().with_only(services, table.now()), jobs, batch);
}

bool is_blocked_by(const JobTable& table, const Job& jobs, const std::set<JobId>& services) {
    return find_blockage_by(table, jobs, *table.batch(jobs.batch), services).has_value();
}

// Stops the newest of the services that `jobs` cannot fit beside.
void clear_the_way(JobTable& table, const Job& jobs, const std::set<JobId>& staying) {
    std::set<JobId> spared = services_needed_by(table, jobs);
    for (const JobId id : staying) {
        if (!spared.insert(id).second || !is_blocked_by(table, jobs, spared)) continue;
        spared.erase(id);
        make_way(table, id, jobs.ids);
    }
}

// A service that runs may wait for the one that has made way, so it is not waited for in turn.
bool has_use_for_the_way(const JobTable& table, IdRange ids) {
    return !follow_waits(table, {ids}, [&](const Job& job, IdRanges& /*next*/) {
        return !job.is_in_line() && (job.state != JobState::running || table.batch(job.batch)->service);
    });
}

}  // namespace

std::optional<Why> explain_misfit(const JobTable& table, const Job& client, const Batch& batch) {
    const std::optional<Job> service = table.find(batch.needs.value());
    if (!service) return std::nullopt;
    const auto its_batch = table.batch(service->batch);
    const bool is_running = service->state == JobState::running && !service->attempts.back().is_stopping();
    auto why = is_running ? find_blockage_by(table, client, batch, chain_of(table, service->id())) : std::nullopt;
    if (is_running && !why) return std::nullopt;
    const auto after_service = find_blockage_after(table, *service, *its_batch, client, batch);
    const bool never_fits = after_service && find_blockage_after(table, client, batch, *service, *its_batch);
    if (!is_running && !never_fits) return std::nullopt;
    if (!is_running) why = after_service;
    const std::string needs = sched::describe_needs(request_of(*service, *its_batch));
    const std::string limit = why->reason == Reason::quota ? "; " + why->summary : "";
    Why misfit{.verdict = Verdict::unschedulable, .reason = Reason::service, .needs = why->needs};
    if (never_fits) {
        misfit.summary = fmt::format("it can never fit together with its service, job {}, which needs {}{}",
                                     service->id(), needs, limit);
        misfit.hints = {"have one of the two ask for less"};
    } else {
        misfit.summary = fmt::format("it cannot fit while its service, job {}, holds {} on {}{}", service->id(), needs,
                                     service->attempts.back().part(0).worker, limit);
        misfit.hints = {"have one of the two ask for less, or move the service with --host"};
    }
    return misfit;
}

bool awaits_end_of_its_service(const JobTable& table, const Batch& batch, JobId client) {
    const IdRange own = IdRange::only(batch.needs.value());
    return !follow_waits(table, awaited_by(table, batch, client), [&](const Job& job, IdRanges& next) {
        for (const JobId link : chain_of(table, job.id()))
            std::ranges::copy(awaited_by(table, *table.batch(table.get(link).batch), link), std::back_inserter(next));
        if (const auto entry = table.services().find(job.id()); entry != table.services().end()) {
            for (const JobId clients : entry->second.clients) next.push_back(table.batch(clients)->ids);
        }
        return !job.ids.overlaps(own);
    });
}

void break_deadlock(JobTable& table) {
    Time& sought_at = table.deadlocks_sought_at();
    if (table.now() >= sought_at && table.now() < sought_at + pause_between_searches) return;
    sought_at = table.now();
    std::set<JobId> staying;
    for (const auto& [id, front] : find_stuck_services(table, staying)) {
        // Two services would take turns for ever over a client that needs a person.
        const auto is_misfit = [&](const Job& jobs) {
            return is_blocked_by(table, jobs, services_needed_by(table, jobs));
        };
        if (std::ranges::none_of(front, is_misfit)) return clear_the_way(table, front.front(), staying);
    }
}

void end_ways_made(JobTable& table) {
    std::vector<JobId> done;
    for (const auto& [id, awaited] : table.making_way()) {
        if (!has_use_for_the_way(table, awaited)) done.push_back(id);
    }
    for (const JobId id : done) {
        const Job before = table.get(id);
        Job after = before;
        after.makes_way_for.reset();
        table.update(before, after);
    }
}

}  // namespace berth::core
