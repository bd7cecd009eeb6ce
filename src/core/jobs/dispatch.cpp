#include "core/jobs/dispatch.h"

#include "core/jobs/vram_auto.h"
#include "sched/describe.h"
#include "snapshot/workspace.h"
#include "store/job_directories.h"

namespace berth::core {
namespace {

void place_workspace(JobTable& table, const Batch& batch, Attempt& attempt) {
    const WorkerSpec& worker = table.node(attempt.worker).spec;
    const std::string& user = batch.request.user;
    attempt.workspace = {snapshot::workspace_path(worker.workspaces.bytes, user, batch.id(), batch.snapshot.value())};
    attempt.has_local_workspace = worker.local;
    if (!worker.pool.empty()) return;  // it goes with the allocation
    store::add_workspace(table.store(), batch.id(),
                         {worker.local ? store::servers_machine : worker.name, user, attempt.workspace});
}

api::CheckpointSource source_of(const JobTable& table, JobId job, const Attempt& attempt) {
    return {attempt.own_checkpoints.bytes.empty() ? "" : attempt.worker, checkpoint_directory_of(table, job, attempt)};
}

void add_files(const JobTable& table, const Job& job, const Batch& batch, api::Launch& launch) {
    if (batch.snapshot) {
        const RawText& path = job.attempts.back().workspace;
        const std::string& start = batch.snapshot->start.bytes;
        launch.workspace = {*batch.snapshot, path};
        launch.cwd = {path.bytes + (start.empty() ? "" : "/") + start};
        launch.in_git_checkout = false;
        launch.context.named_files.clear();
    }
    if (const Attempt* earlier = attempt_with_checkpoints(job); earlier != nullptr && request_of(job, batch).slices > 1)
        launch.earlier_slice = source_of(table, job.id(), *earlier);
    if (batch.request.needs_parent_dir) {
        const JobId parent = batch.parents_of(job.ids).first;
        const Job stored = table.find(parent).value_or(Job{});
        const Attempt* attempt = attempt_with_checkpoints(stored);
        launch.parent = source_of(table, parent, attempt != nullptr ? *attempt : Attempt{});
    }
    if (batch.output.bytes.empty()) return;
    launch.output = {{output_of(batch, job.id())},
                     batch.cwd,
                     job.attempts.size() > 1 || batch.is_rerun || !gives_each_job_a_file(batch)};
}

Job start_attempt(JobTable& table, const sched::Start& start) {
    const Job before = table.get(start.launch.job);
    ensure(before.is_in_line() && !before.approval && !before.on_hold, "only a job that is ready is started");
    Job job = before;
    job.state = JobState::running;
    job.launches = start.launch.number;
    job.attempts.push_back({.launch = start.launch.number,
                            .worker = start.worker,
                            .pool = table.node(start.worker).spec.pool,
                            .epoch = table.sessions().of(start.worker)->epoch,
                            .without_limits = !has_ability(table.node(start.worker).spec.abilities, Ability::limits),
                            .claim = start.claim,
                            .started_at = table.now(),
                            .allocation = table.node(start.worker).spec.allocation,
                            .node = table.node(start.worker).spec.node});
    if (const auto batch = table.batch(job.batch); batch->snapshot) place_workspace(table, *batch, job.attempts.back());
    table.update(before, job, {.detail = "on " + start.worker + sched::describe_cards(start.claim, ", ")});
    send_launch(table, job);
    return job;
}

}  // namespace

std::string account_for(const JobTable& table, const std::string& user, const std::string& worker) {
    if (table.config().policy.shared) return user;
    const WorkerSpec& spec = table.node(worker).spec;
    if (spec.account != "root" || user == "root") return "";
    const bool is_owners = user == table.identity().machine.account;
    return is_owners && (spec.jobs_as_root || !spec.pool.empty()) ? "" : user;
}

RawText checkpoint_directory_of(const JobTable& table, JobId job, const Attempt& attempt) {
    if (!attempt.own_checkpoints.bytes.empty()) return attempt.own_checkpoints;
    return {fmt::format("{}/{}", table.identity().checkpoint_root, job)};
}

void carry_out(JobTable& table, const sched::Decisions& decisions) {
    std::vector<Job> started;
    for (const sched::Start& start : decisions.starts) started.push_back(start_attempt(table, start));
    for (const auto& [victim, for_job] : decisions.preemptions) {
        const Job job = table.get(victim.job);
        const EventNote note{.kind = "preempted", .detail = fmt::format("for job {}", for_job)};
        stop_attempt(table, job, job, StopCause::preempted, note);
    }
    for (const Job& job : started) note_probe_started(table, job);
}

void send_launch(JobTable& table, const Job& job) {
    const auto batch = table.batch(job.batch);
    const Request& request = request_of(job, *batch);
    const Attempt& attempt = job.attempts.back();
    Context context = table.context_of(*batch, job.id());
    if (request.millicpus != batch->request.millicpus) context.threads = threads_for(request.millicpus);
    std::vector<RawText> argv = table.command_of(*batch, job.id());
    if (batch->shell && !has_ability(table.node(attempt.worker).spec.abilities, Ability::bash))
        argv = command_that_prefers_bash(argv.back());
    api::Launch launch{.id = job.current_launch(),
                       .attempt = static_cast<int>(job.attempts.size()),
                       .index = batch->index_of(job.id()),
                       .argv = std::move(argv),
                       .shell = batch->shell,
                       .cwd = batch->cwd,
                       .context = std::move(context),
                       .claim = attempt.claim,
                       .time = request.time,
                       .grace = request.grace,
                       .max_log = request.max_log,
                       .separate_stderr = batch->separate_stderr,
                       .server_takes_switches = true,
                       .takes_input = request.needs_input,
                       .sized_by_use = request.sizing != Sizing::given,
                       .user = account_for(table, request.user, attempt.worker),
                       .submit_host = batch->submit_host,
                       .in_git_checkout = !batch->commit.empty(),
                       .checkpoint_root = {table.identity().checkpoint_root},
                       .batch = batch->id(),
                       .worker_env = request.needs_worker_env};
    add_files(table, job, *batch, launch);
    table.tell(attempt.worker, {.launch = std::move(launch)});
}

void stop_attempt(JobTable& table, const Job& before, Job after, StopCause cause, const EventNote& note) {
    Attempt& attempt = after.attempts.back();
    if (!attempt.stopping) attempt.stopping = cause;
    table.update(before, after, note);
    table.tell(attempt.worker, {.stop = api::Stop{after.current_launch(), api::as_told_to_workers(cause)}});
}

}  // namespace berth::core
