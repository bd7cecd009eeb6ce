#include "server/job_files.h"

#include "base/log.h"
#include "core/jobs/dispatch.h"
#include "os/files.h"
#include "os/unix_socket.h"
#include "snapshot/workspace.h"
#include "transfer/stash.h"
#include "worker/file_helper.h"

namespace berth::server {

JobFiles::JobFiles(net::Loop& loop, core::Core& core, Gateway& gateway, Snapshots& snapshots, os::Path handed_over)
    : loop_(loop), core_(core), gateway_(gateway), snapshots_(snapshots), handed_over_(std::move(handed_over)) {
    loop_.post(lifetime_.guard([this] { remove_stale_workspaces(store::no_fixed_worker); }));
}

os::Path JobFiles::stash_of(const Job& job, const std::string& worker, api::FileSet set) const {
    const JobId owner = set == api::FileSet::workspace ? job.batch : job.id();
    return handed_over_ / std::to_string(owner) / fmt::format("{}-{}", code_of(set), worker);
}

// The server's own worker may have been renamed, moved or switched off since. Only its directory is named by the
// server's id.
bool JobFiles::is_here(const RawText& workspace) const {
    return snapshot::Layout(workspace.bytes).user.parent_path().filename() == core_.state().identity().id;
}

os::Fd JobFiles::run_here(api::FileTask task, const std::string& user) const {
    if (core_.config().policy.shared) task.user = user;
    auto [ours, theirs] = os::socket_pair();
    worker::start_file_helper(task, theirs);
    return std::move(ours);
}

// The result is empty if the worker is not connected.
os::Fd JobFiles::run_on(const std::string& worker, api::FileTask task, const std::string& user) const {
    const core::State& state = core_.state();
    const core::Session* session = state.sessions().of(worker);
    if (session == nullptr) return {};
    if (state.node(worker).spec.local) return run_here(std::move(task), user);
    if (!has_ability(state.node(worker).spec.abilities, Ability::snapshot))
        fail(Fault::refused, "{} runs an older berth, which cannot send files; upgrade it", worker);
    task.user = core::account_for(state.jobs, user, worker);
    return gateway_.open_stream(session->id, {.files = std::move(task)});
}

os::Fd JobFiles::send_stash(const os::Path& directory) {
    auto [ours, theirs] = os::socket_pair();
    loop_.offload(
        [directory, wire = std::make_shared<transfer::Wire>(std::move(theirs))] {
            transfer::Stash stash(directory);
            wire->report_failure_of([&] { transfer::send_files(*wire, stash); });
        },
        [] {});
    return std::move(ours);
}

os::Fd JobFiles::open(const Job& job, const Batch& batch, size_t attempt, api::FileSet set) {
    const core::State& state = core_.state();
    const std::string& worker = job.attempts.at(attempt).worker;
    const std::string& user = batch.request.user;
    const bool is_workspace = set == api::FileSet::workspace;
    const os::Path checkpoints = os::Path(state.identity().checkpoint_root) / std::to_string(job.id());
    const api::FileTask task{
        .offer = api::FileOffer{set, is_workspace ? job.attempts[attempt].workspace : RawText{checkpoints}}};
    if (is_workspace && is_here(task.offer->directory)) return run_here(task, user);
    if (os::Fd stream = run_on(worker, task, user)) return stream;
    const os::Path stash = stash_of(job, worker, set);
    if (os::exists(stash)) return send_stash(stash);
    if (!is_workspace && os::exists(checkpoints)) return run_here(task, user);
    const auto known = state.roster.workers().find(worker);
    if (known != state.roster.workers().end() && known->second.record.spec.pool.empty())
        fail(Fault::unavailable, "the files of job {} are on {}, which is offline", job.id(), worker);
    // A rented worker hands over no checkpoint directory that is empty.
    if (!is_workspace && job.attempts[attempt].outcome.value_or(Outcome{}).ending != Ending::lost)
        return send_stash(stash);
    fail(Fault::not_found, "the files of job {} were on {}, which went without handing them over", job.id(), worker);
}

void JobFiles::serve(const std::string& worker, const api::StreamToServer& purpose, os::Fd stream) {
    core_.read([&](const core::State& state) {
        const LaunchId launch = purpose.handover ? purpose.handover->launch : purpose.snapshot_for.value_or(LaunchId{});
        const auto job = state.jobs.running(launch, worker);
        if (job && purpose.snapshot_for && state.jobs.batch(job->batch)->snapshot)
            return snapshots_.send(state.jobs.batch(job->batch)->request.user, std::move(stream));
        if (!purpose.handover) return;
        const bool is_wanted = job && !state.node(worker).spec.pool.empty();
        const os::Path directory = is_wanted ? stash_of(*job, worker, purpose.handover->set) : "";
        const auto take_in = [directory, wire = std::make_shared<transfer::Wire>(std::move(stream))] {
            wire->report_failure_of([&] {
                if (directory.empty()) fail(Fault::refused, "the job no longer runs there");
                transfer::Stash(directory).update_from(*wire);
            });
        };
        loop_.offload(take_in, [] {});
    });
}

void JobFiles::tidy_after(const core::Outbox& outbox) {
    std::set<JobId> removed;
    for (const LaunchId launch : outbox.pruned_launches) removed.insert(launch.job);
    for (const auto& [batch, user] : outbox.pruned_snapshots) removed.insert(batch);
    if (removed.empty() && outbox.workers_to_tidy.empty()) return;
    removals_.add(
        [removed = std::move(removed), directory = handed_over_] {
            for (const JobId id : removed) os::remove_quietly(directory / std::to_string(id));
        },
        [] {});
    // This is called during a commit, when the core takes no change.
    loop_.post(lifetime_.guard([this, pruned = outbox.pruned_snapshots, workers = outbox.workers_to_tidy] {
        for (const auto& [batch, user] : pruned) snapshots_.sweep(user);
        for (const std::string& worker : workers) remove_stale_workspaces(worker);
    }));
}

void JobFiles::remove_stale_workspaces(const std::string& worker) {
    if (const auto [entry, is_new] = tidying_.try_emplace(worker); !is_new) return void(entry->second = true);
    std::vector<store::StaleWorkspace> workspaces;
    core_.read([&](const core::State& state) { workspaces = store::stale_workspaces_on(state.store(), worker); });
    remove_in_turn(worker, std::move(workspaces));
}

// One that cannot be removed now is tried again when its worker next joins.
void JobFiles::remove_in_turn(const std::string& worker, std::vector<store::StaleWorkspace> workspaces) {
    if (workspaces.empty()) {
        if (tidying_.extract(worker).mapped()) remove_stale_workspaces(worker);
        return;
    }
    const store::StaleWorkspace workspace = std::move(workspaces.back());
    workspaces.pop_back();
    const api::FileTask task{.remove_workspace = workspace.path};
    const bool is_out_of_reach = worker == store::no_fixed_worker && !is_here(workspace.path);
    os::Fd stream;
    try {
        if (!is_out_of_reach)
            stream = is_here(workspace.path) ? run_here(task, workspace.user) : run_on(worker, task, workspace.user);
    } catch (const Error& error) {
        log::warn("{}", error.what());
    }
    const auto is_gone = std::make_shared<bool>(is_out_of_reach);
    const auto await_removal = [is_gone,
                                wire = stream ? std::make_shared<transfer::Wire>(std::move(stream)) : nullptr] {
        if (wire) wire->await_confirmation();
        *is_gone = *is_gone || wire;
    };
    loop_.offload(
        await_removal, lifetime_.guard([this, worker, workspace, is_gone, rest = std::move(workspaces)]() mutable {
            if (*is_gone)
                core_.transact([&](core::State& state) { store::forget_stale_workspace(state.store(), workspace); });
            remove_in_turn(worker, std::move(rest));
        }));
}

}  // namespace berth::server
