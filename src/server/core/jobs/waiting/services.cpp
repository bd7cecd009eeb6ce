#include "server/core/jobs/waiting/services.h"

#include "server/core/jobs/running/dispatch.h"
#include "server/core/jobs/running/outcomes.h"
#include "server/core/jobs/waiting/clients.h"
#include "server/core/jobs/waiting/deadlocks.h"
#include "server/core/jobs/waiting/dependencies.h"

namespace berth::core {
namespace {

// A client can itself make its service miss probes, and must not go round for ever for that.
constexpr int free_outages = 3;

// A client may take this long to give up on a service that was out of order.
constexpr Duration longest_aftermath = 30s;

constexpr size_t longest_trouble = 1500;

void each_waiting_client(const JobTable& table, const ServiceEntry& entry,
                         const std::function<void(const Job&)>& visit) {
    for (const JobId batch : std::set(entry.clients))
        table.each_run(table.batch(batch)->ids, {JobState::held, JobState::queued}, visit);
}

// The launch that serves, or would if it were ready. It is 0 if there is none.
int steady_launch_of(const std::optional<Job>& service) {
    if (!service || service->state != JobState::running) return 0;
    const Attempt& attempt = service->attempts.back();
    return attempt.is_stopping() || attempt.part(0).vacated || attempt.part(0).outcome ? 0 : attempt.first_launch();
}

std::set<JobId> batches_to_pause(const JobTable& table, const ServiceEntry& entry) {
    std::map<JobId, int64_t> doubted;
    for (const auto& [id, client] : entry.failed_clients) ++doubted[client.batch];
    std::set<JobId> paused;
    for (const auto& [id, count] : doubted) {
        const auto batch = table.batch(id);
        if (batch->max_failures == 0) continue;
        const int64_t failed = table.tally_of_submission(*batch)[code_of(JobState::failed)];
        if (count + std::max<int64_t>(0, failed - batch->failures_at_last_hold) >= batch->max_failures)
            paused.insert(id);
    }
    return paused;
}

void open_or_close(JobTable& table, JobId id, int launch, ServiceEntry& entry) {
    std::optional<Endpoint> endpoint;
    if (entry.latest && entry.latest->trouble.empty() && entry.latest->id.number == launch)
        endpoint = {launch, entry.worker, entry.latest->port, entry.latest->is_loopback_only};
    std::set<JobId> paused = batches_to_pause(table, entry);
    if (std::exchange(entry.has_been_reviewed, true) && endpoint == entry.endpoint && paused == entry.paused) return;
    entry.endpoint = std::move(endpoint);
    entry.paused = std::move(paused);
    table.note_change(IdRange::only(id));
    each_waiting_client(table, entry, [&](const Job& jobs) {
        const Job after = following_service(table, jobs, *table.batch(jobs.batch));
        if (after.awaits_service != jobs.awaits_service || after.tied_to_worker != jobs.tied_to_worker)
            table.update(jobs, after);
    });
}

bool has_lacked_service(const Attempt& attempt, int launch, const ServiceEntry& entry) {
    if (entry.is_down || launch != attempt.service_launch) return true;
    return attempt.started_at() < entry.recovered_at && attempt.ended_at() < entry.recovered_at + longest_aftermath;
}

void judge_failed_clients(JobTable& table, const std::optional<Job>& service, const ServiceEntry& entry) {
    const int launch = steady_launch_of(service);
    std::vector<JobId> due;
    for (const auto& [id, client] : entry.failed_clients) {
        if (client.probes_left <= 0 || entry.is_down || launch == 0) due.push_back(id);
    }
    for (const JobId id : due) {
        const Job before = table.get(id);
        const bool may_be_excused = !service || before.outages < free_outages + std::ssize(service->attempts);
        const bool is_excused = may_be_excused && has_lacked_service(before.attempts.back(), launch, entry);
        Job job = before;
        job.outages += is_excused ? 1 : 0;
        for (AttemptPart& part : job.attempts.back().parts) part.outcome.value().has_lacked_its_service = is_excused;
        conclude_attempt(table, before, std::move(job));
    }
}

void follow_end(JobTable& table, const std::optional<Job>& service, const ServiceEntry& entry) {
    if (entry.clients.empty()) return;
    if (service && starts_again_if_needed(table, *service))
        return requeue_from_scratch(table, *service, afresh(*service), {.detail = "it is needed again"});
    each_waiting_client(table, entry, [&](const Job& jobs) {
        table.update(jobs, ended(jobs, end_for_lack_of_service(table, *table.batch(jobs.batch)).value()));
    });
}

void follow_need(JobTable& table, const Job& service, ServiceEntry& entry) {
    if (!entry.clients.empty()) {
        entry.unneeded_since.reset();
        Job needed = service;
        if (!std::exchange(needed.has_been_needed, true)) table.update(service, needed);
        return;
    }
    const std::optional<Duration> linger = table.batch(service.batch)->service.value().linger;
    if (!service.has_been_needed || !linger || service.cancel_requested) return;
    // The clock may have been set back.
    if (!entry.unneeded_since || entry.unneeded_since > table.now()) {
        entry.unneeded_since = table.now();
        table.deadlines().add(Due::end_of_linger, table.now() + *linger, service.ids);
    }
    if (table.now() < *entry.unneeded_since + *linger) return;
    const std::string cause = fmt::format("no job has needed it for {} (--linger)", format_duration(*linger));
    service.state == JobState::running
        ? stop_as_unwanted(table, service, service, EndReason::unneeded, cause)
        : table.update(service, ended(service, {EndReason::unneeded, table.now(), cause}));
}

void review_service(JobTable& table, JobId id) {
    if (!table.services().contains(id)) return;
    ServiceEntry& entry = table.services().at(id);
    const std::optional<Job> service = table.find(id);
    judge_failed_clients(table, service, entry);
    open_or_close(table, id, steady_launch_of(service), entry);
    if (service && !service->end) return follow_need(table, *service, entry);
    follow_end(table, service, entry);
    if (entry.clients.empty()) table.services().erase(id);
}

}  // namespace

void check_service_of(const JobTable& table, const Batch& batch, Strings& warnings) {
    const JobId id = batch.needs.value();
    const Job service = table.get(id);
    const auto its_batch = table.batch(service.batch);
    if (its_batch->request.user != batch.request.user)
        fail(Fault::forbidden, "--needs: job {} belongs to {}; a service serves only its owner's jobs", id,
             its_batch->request.user);
    if (!its_batch->service)
        fail(Fault::usage, "--needs: job {} is no service, since it has no --ready; to wait for its end, use --after",
             id);
    if (awaits_end_of_its_service(table, batch, batch.id()))
        fail(Fault::usage,
             "--needs: a job cannot both need job {} and wait for its end, directly or through other jobs", id);
    if (const auto end = end_for_lack_of_service(table, batch))
        fail(Fault::refused, "--needs: {}; `berth retry {}` starts that again", end->detail, id);
    if (service.end)
        warnings.push_back(fmt::format("its service, job {}, had been stopped as unneeded, and starts again", id));
}

void take_readiness(JobTable& table, const std::string& worker, const Readiness& readiness) {
    const auto found = table.services().find(readiness.id.job);
    if (found == table.services().end() || !table.running(readiness.id, worker)) return;
    ServiceEntry& entry = found->second;
    entry.latest = readiness;
    entry.latest->trouble.resize(std::min(readiness.trouble.size(), longest_trouble));
    entry.worker = worker;
    if (std::exchange(entry.is_down, !readiness.trouble.empty())) entry.recovered_at = table.now();
    for (auto& [id, client] : entry.failed_clients) --client.probes_left;
    table.request_service_review(readiness.id.job);
}

bool review_services(JobTable& table) {
    if (table.services().empty() && table.deadlines().of(Due::end_of_linger).empty()) return false;
    while (const auto ids = table.deadlines().take(Due::end_of_linger, table.now()))
        table.request_service_review(ids->first);
    end_ways_made(table);
    std::optional<JobId> id = table.take_service_to_review();
    if (!id) return false;
    for (; id; id = table.take_service_to_review()) review_service(table, *id);
    break_deadlock(table);
    return true;
}

}  // namespace berth::core
