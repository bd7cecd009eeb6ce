#include "server/core/jobs/running/dispatch.h"

#include "base/address.h"
#include "sched/describe.h"
#include "server/core/jobs/files/checkpoints.h"
#include "server/core/jobs/files/parent_files.h"
#include "server/core/jobs/running/attempt_text.h"
#include "server/core/jobs/running/callbacks.h"
#include "server/core/jobs/running/launches.h"
#include "server/core/jobs/waiting/vram_auto.h"
#include "server/store/job_directories.h"
#include "snapshot/workspace.h"

namespace berth::core {
namespace {

void place_workspace(JobTable& table, const Batch& batch, AttemptPart& part) {
    const WorkerSpec& worker = table.node(part.worker).spec;
    const std::string& user = batch.request.user;
    part.workspace = {
        snapshot::workspace_path(worker.workspaces.bytes, user, batch.id(), part.edition, batch.snapshot.value())};
    part.has_local_workspace = worker.local;
    note_workspace(table, batch, part);
}

// A worker that has dialled over loopback, or not at all, is on the server's machine. The parts of the attempt reach
// that as they reach the server.
std::string address_of(const JobTable& table, const std::string& worker, const Attempt& attempt) {
    if (const std::string& stated = table.node(worker).spec.address; !stated.empty()) return stated;
    const std::string& dialled_from = table.sessions().of(worker)->link.worker;
    if (!dialled_from.empty() && !is_loopback(dialled_from)) return dialled_from;
    std::string servers_machine = "127.0.0.1";
    for (const AttemptPart& part : attempt.parts) {
        const std::string& seen = table.sessions().of(part.worker)->link.server;
        if (!seen.empty() && !is_loopback(seen)) servers_machine = seen;
    }
    return servers_machine;
}

void give_addresses(const JobTable& table, const Request& request, const Batch& batch, Attempt& attempt) {
    for (AttemptPart& part : attempt.parts) {
        if (request.nodes > 0) part.address = address_of(table, part.worker, attempt);
    }
    if (!batch.needs) return;
    const Endpoint& service = *table.endpoint_of(*batch.needs);
    const bool is_beside_it = attempt.size() == 1 && attempt.part(0).worker == service.worker;
    attempt.service_launch = service.launch;
    attempt.service_address =
        Address{is_beside_it ? "127.0.0.1" : address_of(table, service.worker, attempt), service.port}.text();
}

AttemptPart part_for(JobTable& table, const Job& job, const Batch& batch, const sched::Start& start) {
    const WorkerSpec& worker = table.node(start.worker).spec;
    AttemptPart part{.launch = start.launch.number,
                     .worker = start.worker,
                     .pool = worker.pool,
                     .epoch = table.sessions().of(start.worker)->epoch,
                     .claim = start.claim,
                     .started_at = table.now(),
                     .disk = worker.disk,
                     .allocation = worker.allocation,
                     .node = worker.node,
                     .edition = job.edition};
    if (batch.snapshot) place_workspace(table, batch, part);
    return part;
}

Job start_attempt(JobTable& table, std::span<const sched::Start> starts) {
    const Job before = table.get(starts.front().launch.job);
    ensure(before.is_in_line() && !before.approval && !before.on_hold, "only a job that is ready is started");
    const auto batch = table.batch(before.batch);
    Job job = before;
    job.state = JobState::running;
    job.launches = starts.back().launch.number;
    Attempt& attempt = job.attempts.emplace_back();
    for (const sched::Start& start : starts) attempt.parts.push_back(part_for(table, before, *batch, start));
    plan_checkpoints(table, job);
    give_addresses(table, request_of(job, *batch), *batch, attempt);
    table.update(before, job, {.detail = describe_place(attempt)});
    for (const sched::Start& start : starts) send_launch(table, job, start.rank);
    return job;
}

void stop_part(JobTable& table, JobId job, AttemptPart& part, StopCause cause) {
    if (part.outcome) return;
    if (!part.stopping) part.stopping = cause;
    table.tell(part.worker, {.stop = api::Stop{{job, part.launch}, as_told_to_workers(cause)}});
}

}  // namespace

void carry_out(JobTable& table, const sched::Decisions& decisions) {
    std::vector<Job> started;
    for (auto first = decisions.starts.begin(); first != decisions.starts.end();) {
        const auto next = std::ranges::find(first + 1, decisions.starts.end(), 0, &sched::Start::rank);
        started.push_back(start_attempt(table, {std::exchange(first, next), next}));
    }
    for (const auto& [victim, for_job] : decisions.preemptions) {
        const Job job = table.get(victim.job);
        const bool is_for_downtime = for_job == 0;
        const EventNote note{.kind = is_for_downtime ? "requeuing" : "preempted",
                             .detail = is_for_downtime ? "for the downtime of " + job.part(victim).worker
                                                       : fmt::format("for job {}", for_job)};
        stop_attempt(table, job, job, is_for_downtime ? StopCause::requeue : StopCause::preempted, note);
        notify(table, job, "stopping", fmt::format("is being stopped {}, and will be queued again", note.detail));
    }
    for (const Job& job : started) note_probe_started(table, job);
}

void stop_attempt(JobTable& table, const Job& before, Job after, StopCause cause, const EventNote& note) {
    for (AttemptPart& part : after.attempts.back().parts) stop_part(table, after.id(), part, cause);
    table.update(before, after, note);
}

void stop_as_unwanted(JobTable& table, const Job& before, Job after, EndReason reason, const std::string& cause) {
    after.cancel_requested = true;
    after.cancelled_as = reason;
    after.cancel_cause = cause;
    stop_attempt(table, before, std::move(after), StopCause::unwanted, {.kind = "cancelling", .detail = cause});
}

void stop_for_part(JobTable& table, const Job& before, Job after, LaunchId culprit, StopCause cause,
                   const EventNote& note) {
    stop_part(table, after.id(), after.part(culprit), cause);
    stop_other_parts(table, after, culprit);
    table.update(before, after, note);
    if (cause == StopCause::mem_exceeded || cause == StopCause::vram_exceeded || cause == StopCause::vram_outgrown)
        notify(table, after, "stopping", "is being stopped, since it uses more memory than it has claimed");
}

void stop_other_parts(JobTable& table, Job& job, LaunchId culprit) {
    for (AttemptPart& part : job.attempts.back().parts) {
        if (part.launch != culprit.number && !part.stopping) stop_part(table, job.id(), part, StopCause::other_rank);
    }
}

}  // namespace berth::core
