#include "server/files/job_files.h"

#include "net/streams.h"
#include "os/unix_socket.h"
#include "server/core/jobs/files/checkpoints.h"
#include "server/core/jobs/files/copies.h"
#include "server/core/jobs/files/parent_files.h"
#include "server/core/jobs/running/launches.h"
#include "server/files/file_tasks.h"
#include "transfer/stash.h"

namespace berth::server {

os::Fd JobFiles::send_stash(const os::Path& directory, const std::string& worker, bool is_whole) {
    auto [ours, theirs] = os::socket_pair();
    const auto send = [directory, worker, is_whole, wire = std::make_shared<transfer::Wire>(std::move(theirs))] {
        transfer::Stash stash(directory);
        if (!is_whole || stash.was_interrupted() || !os::exists(directory))
            stash.add_trouble(worker + " left before it had handed everything over");
        wire->report_failure_of([&] { transfer::send_files(*wire, stash); });
    };
    loop_.offload(send, [] {});
    return std::move(ours);
}

os::Fd JobFiles::open_workspace(JobId batch, const store::JobDirectory& workspace, bool is_whole) {
    const core::State& state = core_.state();
    const api::FileTask task{.offer = api::FileOffer{api::FileSet::workspace, workspace.path}};
    if (workspace.worker == store::servers_machine) return start_task_here(state, workspace.user, task);
    const auto worker = state.roster.workers().find(workspace.worker);
    const bool is_known = worker != state.roster.workers().end() && worker->second.record.spec.pool == workspace.pool;
    if (os::Fd stream = is_known ? start_task_on(state, gateway_, workspace.worker, workspace.user, task) : os::Fd())
        return stream;
    if (!workspace.pool.empty())
        return send_stash(
            handed_over_ / std::to_string(batch) / api::stash_of_workspace(workspace.worker, workspace.edition),
            workspace.worker, is_whole);
    fail(is_known ? Fault::unavailable : Fault::not_found, "the files of job {} are on {}, which {}", batch,
         workspace.worker, is_known ? "is offline" : "has been forgotten");
}

os::Fd JobFiles::open_copy(const Job& job, const CheckpointCopy& copy, bool fences_off_strays) {
    const core::State& state = core_.state();
    const std::string user = state.jobs.batch(job.batch)->request.user;
    if (!copy.stash.empty()) return send_stash(handed_over_ / std::to_string(job.id()) / copy.stash, copy.worker, true);
    api::FileOffer offer{api::FileSet::checkpoints, copy.path, copy.id, copy.disk};
    if (fences_off_strays && !copy.is_held) offer.strays = copy.strays;
    if (copy.worker == store::servers_machine) return start_task_here(state, user, {.offer = offer});
    const auto worker = core::worker_with(state.jobs, copy);
    if (worker && *worker != copy.worker)
        offer.directory = {state.node(*worker).spec.checkpoint_root.bytes / os::Path(copy.path.bytes).filename()};
    if (os::Fd stream = worker ? start_task_on(state, gateway_, *worker, user, {.offer = offer}) : os::Fd())
        return stream;
    const bool may_return =
        core::reach_of(state.jobs, copy) == core::Reach::soon || core::reach_of(state.jobs, copy) == core::Reach::away;
    fail(may_return ? Fault::unavailable : Fault::not_found, "the checkpoints of job {} are {}", job.id(),
         core::describe_whereabouts(state.jobs, copy));
}

// Without a stash, it only tells the worker that its files are not wanted.
void JobFiles::take_handover(const os::Path& stash, os::Fd stream, std::function<void()> on_whole) {
    const auto has_failed = std::make_shared<bool>();
    const auto take_in = [stash, has_failed, wire = std::make_shared<transfer::Wire>(std::move(stream))] {
        const auto failure = wire->report_failure_of([&] {
            if (stash.empty()) fail(Fault::no_such_job, "the job no longer runs there");
            transfer::Stash(stash).update_from(*wire);
        });
        *has_failed = failure.has_value();
    };
    loop_.offload(take_in, lifetime_.guard([has_failed, on_whole = std::move(on_whole)] {
        if (!*has_failed && on_whole) on_whole();
    }));
}

os::Fd JobFiles::open_download(const Job& job, const api::StreamToServer& purpose) {
    const core::JobTable& table = core_.state().jobs;
    const auto batch = table.batch(job.batch);
    if (purpose.workspace && core::may_inherit(table, job, *purpose.workspace)) {
        for (const store::JobDirectory& workspace : store::workspaces_of(table.store(), purpose.workspace->batch)) {
            if (workspace.worker == purpose.workspace->worker && workspace.edition == purpose.workspace->edition)
                return open_workspace(purpose.workspace->batch, workspace);
        }
    }
    const bool is_anothers = purpose.other_job > 0;
    if (is_anothers && !core::may_read_checkpoints(*batch, job.id(), purpose.other_job))
        fail(Fault::not_found, "job {} is given no files of job {}", job.id(), purpose.other_job);
    const Job owner = is_anothers ? table.find(purpose.other_job).value_or(Job{}) : job;
    for (const core::Generation& generation : core::generations_of(table, owner)) {
        const auto copy = std::ranges::find(generation.directories, purpose.copy, &CheckpointCopy::id);
        if (generation.number == purpose.generation && copy != generation.directories.end())
            return open_copy(owner, *copy, !is_anothers);
    }
    // The next launch is planned by the record as it is now.
    fail(Fault::unavailable, "the files that job {} needs have changed since its launch", job.id());
}

void JobFiles::serve(const std::string& worker, const api::StreamToServer& purpose, os::Fd stream) {
    core_.read([&](const core::State& state) {
        const auto job = state.jobs.running(purpose.launch, worker);
        if (purpose.handover) {
            if (!job || job->part(purpose.launch).pool.empty()) return take_handover("", std::move(stream));
            if (purpose.handover == api::FileSet::workspace)
                return take_handover(handed_over_ / std::to_string(job->batch) /
                                         api::stash_of_workspace(worker, job->part(purpose.launch).edition),
                                     std::move(stream));
            const auto record = [this, worker, launch = purpose.launch] {
                core_.transact([&](core::State& later) { core::note_handed_over(later.jobs, worker, launch); });
            };
            return take_handover(handed_over_ / std::to_string(job->id()) / api::stash_of_checkpoints(purpose.launch),
                                 std::move(stream), record);
        }
        if (!job) return;
        const auto batch = state.jobs.batch(job->batch);
        if (purpose.download == api::Download::snapshot && batch->snapshot)
            return snapshots_.send(batch->request.user, std::move(stream));
        try {
            os::Fd source = open_download(*job, purpose);
            net::join_streams(loop_, std::move(stream), std::move(source));
        } catch (const store::StoreError&) {
            throw;
        } catch (const Error& error) {
            // The helper would try again for `unavailable`, but the job should give its room back while it waits.
            const Fault fault = error.fault() == Fault::unavailable ? Fault::no_such_worker : error.fault();
            transfer::Wire(std::move(stream)).report_failure_of([&] { throw Error(fault, error.what()); });
        }
    });
}

}  // namespace berth::server
