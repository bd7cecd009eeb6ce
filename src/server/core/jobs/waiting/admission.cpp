#include "server/core/jobs/waiting/admission.h"

#include "sched/approval.h"
#include "sched/place.h"
#include "server/core/jobs/waiting/clients.h"
#include "server/core/jobs/waiting/sizing.h"

namespace berth::core {
namespace {

// A --vram job's share depends on the card, so it is judged by the most that it could claim.
sched::Application application_for(const JobTable& table, const Job& job, const Batch& batch) {
    const sched::Shape shape{request_of(job, batch)};
    sched::Application application{request_of(job, batch), batch, 0};
    const auto consider = [&](const sched::Node& node) {
        const auto claim = sched::place(node.spec, node.empty_load(), shape.request, Packing::pack);
        if (claim) application.share_of_one_job = std::max(application.share_of_one_job, claim->total_share());
    };
    for (const auto& [id, node] : table.scheduler().fleet().nodes()) consider(node);
    for (const sched::Vacancy& vacancy : table.scheduler().vacancies(table.now())) {
        consider(vacancy.worker);
        if (sched::assess(vacancy.worker, {shape, table.config().policy, table.now()}).fit == Fit::now) {
            application.pools.push_back(vacancy.worker.spec.pool);
        }
    }
    if (application.share_of_one_job == 0) application.share_of_one_job = shape.request.least_cards() * whole_card;
    return application;
}

}  // namespace

std::optional<PendingApproval> approval_for(const JobTable& table, const Job& job, const Batch& batch) {
    const auto& rules = table.config().policy.approvals;
    return rules.empty() ? std::nullopt
                         : sched::approval_needed(rules, application_for(table, job, batch), table.now());
}

const char* describe_approver(const JobTable& table) {
    return table.config().policy.shared ? "an admin other than its owner" : "the person who owns this server";
}

Job waiting(const JobTable& table, Job job, const Batch& batch) {
    job = following_service(table, sized(table, std::move(job), batch), batch);
    auto approval = job.approved ? std::nullopt : approval_for(table, job, batch);
    if (approval && job.approval) approval->expires_at = job.approval->expires_at;
    job.approval = std::move(approval);
    const JobState next = job.on_hold || job.approval ? JobState::held : JobState::queued;
    if (next != job.state) job.queued_at = table.now();
    job.state = next;
    job.end.reset();
    return job;
}

void review_approvals(JobTable& table) {
    const bool has_rules = !table.config().policy.approvals.empty();
    if (!table.take_approval_review() || (!has_rules && table.deadlines().of(Due::approval_expiry).empty())) return;
    table.each_unfinished_run(IdRange::all(), [&](const Job& jobs) {
        if (jobs.state == JobState::running) return;
        const Job reviewed = waiting(table, jobs, *table.batch(jobs.batch));
        if (reviewed.approval.has_value() == jobs.approval.has_value()) return;
        table.update(jobs, reviewed, {.detail = "the approval rules, or the cards, have changed"});
    });
}

void expire_approval(JobTable& table, const Job& jobs) {
    if (!jobs.approval || jobs.approval->expires_at > table.now()) return;
    table.update(jobs, ended(jobs, {EndReason::expired, table.now(), "nobody approved it in time"}));
}

void begin_jobs(JobTable& table, const Job& jobs) {
    Job begun = jobs;
    begun.not_before.reset();
    begun.queued_at = table.now();
    table.update(jobs, begun);
}

}  // namespace berth::core
