#include "server/core/jobs/running/launches.h"

#include "api/variables.h"
#include "server/core/jobs/files/checkpoints.h"
#include "server/core/jobs/files/parent_files.h"

namespace berth::core {

namespace {

void add_files(const JobTable& table, const Job& job, const Batch& batch, int rank, api::Launch& launch) {
    const AttemptPart& part = job.attempts.back().part(rank);
    if (batch.snapshot) {
        const RawText& path = part.workspace;
        const std::string& start = batch.snapshot->start.bytes;
        launch.workspace = {batch.edition(part.edition).snapshot, path, batch.brings_environment(),
                            !batch.setup.bytes.empty()};
        launch.cwd = {path.bytes + (start.empty() ? "" : "/") + start};
        launch.in_git_checkout = false;
        launch.context.named_files.clear();
        launch.parent_workspaces = parent_workspaces_of(table, job, part);
        launch.has_own_parent = batch.first_parent || part.edition > 0;
    }
    if (batch.uses_parent_dir) launch.parent_dir = parent_directory_for(table, job, part);
    if (batch.uses_parent_dirs) launch.parent_dirs = parent_directories_for(table, batch, part);
    if (batch.output.bytes.empty() || rank > 0) return;
    launch.output = {{output_of(batch, job.id())},
                     batch.cwd,
                     job.attempts.size() > 1 || batch.is_rerun || !gives_each_job_a_file(batch)};
}

// Every part must know the port before rank 0 has started, so the server picks it. The range is clear of the ports
// that workers pick, and below the kernel's ephemeral ones. A worker on which it is taken refuses the launch.
int meeting_port(const JobTable& table, LaunchId first) {
    constexpr int first_port = 30'000;
    constexpr int port_count = 2700;
    constexpr int ports_between_jobs = 271;
    // Two users' servers may have jobs with the same id on one machine.
    const auto offset = static_cast<int>(std::hash<std::string>()(table.identity().id) % port_count);
    return first_port + static_cast<int>((offset + first.job * ports_between_jobs + first.number) % port_count);
}

api::Gang gang_of(const JobTable& table, const Job& job, int rank) {
    const Attempt& attempt = job.attempts.back();
    api::Gang gang{.rank = rank, .port = meeting_port(table, job.launch_of(attempt.part(0)))};
    for (const AttemptPart& part : attempt.parts) gang.addresses.push_back(part.address);
    return gang;
}

Strings varying_variables_of(const JobTable& table, const Batch& batch, const Context& filled) {
    Strings names;
    for (const RawText& entry : table.store().context(batch.id()).overrides) {
        const std::set<std::string> keys = keys_in(entry.bytes);
        if (!contains(filled.overrides, entry) || keys.contains(parent_dir_key) || keys.contains(parent_dirs_key))
            names.push_back(entry.bytes.substr(0, entry.bytes.find('=')));
    }
    return names;
}

void tell_of_service(const std::string& address, api::Launch& launch) {
    const Placeholders placeholders{
        [&](std::string_view key) { return key == service_key ? std::optional(address) : std::nullopt; }};
    launch.command = placeholders.fill_command(launch.command);
    for (RawText& entry : launch.context.overrides) entry.bytes = placeholders.fill_text(entry.bytes);
    launch.context.overrides.push_back({"BERTH_SERVICE=" + address});
}

}  // namespace

std::string account_for(const JobTable& table, const std::string& user, const std::string& worker) {
    if (table.config().policy.shared) return user;
    const WorkerSpec& spec = table.node(worker).spec;
    if (spec.account != "root" || user == "root") return "";
    const bool is_owners = user == table.identity().machine.account;
    return is_owners && (spec.jobs_as_root || !spec.pool.empty()) ? "" : user;
}

void send_launch(JobTable& table, const Job& job, int rank) {
    const auto batch = table.batch(job.batch);
    const Request& request = request_of(job, *batch);
    const AttemptPart& part = job.attempts.back().part(rank);
    api::Launch launch{*batch};
    launch.revision = own_revision;
    launch.id = job.launch_of(part);
    launch.attempt = static_cast<int>(job.attempts.size());
    launch.batch = batch->id();
    launch.index = batch->index_of(job.id());
    launch.slurm_id = table.identity().slurm_ids.to_slurm(job.id());
    launch.command = table.command_of(*batch, job.id());
    if (batch->shell) launch.command.back() = line_to_run(*batch, launch.command.back());
    Context& context = launch.context = table.context_of(*batch, job.id());
    if (batch->needs) tell_of_service(job.attempts.back().service_address, launch);
    if (!batch->setup.bytes.empty()) launch.varying = varying_variables_of(table, *batch, context);
    if (request.millicpus != batch->request.millicpus) context.threads = threads_for(request.millicpus);
    if (context.slurm) context.slurm->time_limit = request.time;
    if (context.slurm && batch->is_rerun)
        context.overrides.push_back({fmt::format("{}={}", api::later_tasks_variable, batch->ids.last - job.id())});
    if (rank > 0) context.terminal.reset();
    if (context.terminal && !table.node(part.worker).spec.local) context.terminal->client_pid = 0;
    launch.claim = part.claim;
    launch.time = request.time;
    launch.grace = request.grace;
    launch.max_log = request.max_log;
    launch.takes_input = request.needs_input && rank == 0;
    launch.is_attended = batch->is_attended && rank == 0;
    launch.sized_by_use = request.sizing != Sizing::given;
    launch.user = account_for(table, request.user, part.worker);
    launch.submit_host = batch->submit_host;
    launch.in_git_checkout = !batch->commit.empty();
    launch.has_old_rules = batch->has_old_shell_rules;
    launch.image_digest = batch->image_digest;
    if (rank == 0) launch.service = batch->service;
    if (rank == 0) launch.prune = batch->prune;
    if (launch.prune && job.standing)
        launch.standing = job.standing->for_next_attempt(job.attempts.back().resumes_from > 0);
    launch.checkpoints = checkpoint_plan_for(table, job, rank);
    if (request.nodes > 0) launch.gang = gang_of(table, job, rank);
    add_files(table, job, *batch, rank, launch);
    table.tell(part.worker, {.launch = std::move(launch)});
}

}  // namespace berth::core
