// Snapshots and the files of jobs.
#include "base/digest.h"
#include "base/json_mapping.h"
#include "os/unix_socket.h"
#include "server/core/jobs/files/copies.h"
#include "server/files/job_files.h"
#include "server/routes/routes.h"
#include "server/store/contents.h"

namespace berth::server {

namespace {

// `open` is given the turn, to keep for as long as it works.
Reply stream_from(const Call& call, std::function<os::Fd(std::shared_ptr<void> turn)> open) {
    const auto turn = call.controls.take_transfer_turn(call.caller.user);
    return stream_reply(call, turn, [turn, open = std::move(open)] { return open(turn); });
}

std::pair<Job, std::shared_ptr<const Batch>> own_job(const Call& call) {
    if (call.caller.read_only) fail(Fault::forbidden, "a read-only token reads no files");
    const Job job = call.own_job("reads its files");
    return {job, call.state.jobs.batch(job.batch)};
}

void require_snapshot(const Job& job, const Batch& batch) {
    if (!batch.snapshot) fail(Fault::refused, "job {} has no snapshot; it was submitted without --snapshot", job.id());
}

Reply take_snapshot(const Call& call) {
    const std::string digest = call.path_values.at(0);
    if (!is_digest(digest)) fail(Fault::usage, "a snapshot is named by a SHA-256 digest, in lower case");
    return stream_from(call, [&snapshots = call.controls.snapshots(), user = call.caller.user, digest](auto turn) {
        auto [ours, theirs] = os::socket_pair();
        snapshots.receive(user, digest, std::move(theirs), std::move(turn));
        return std::move(ours);
    });
}

Reply send_snapshot(const Call& call) {
    const auto [job, batch] = own_job(call);
    require_snapshot(job, *batch);
    return stream_from(call, [&snapshots = call.controls.snapshots(), user = call.caller.user](auto turn) {
        auto [ours, theirs] = os::socket_pair();
        snapshots.send(user, std::move(theirs), std::move(turn));
        return std::move(ours);
    });
}

const Attempt& chosen_attempt(const Call& call, const Job& job) {
    if (job.attempts.empty()) fail(Fault::refused, "job {} has not run", job.id());
    const int64_t attempts = std::ssize(job.attempts);
    return job.attempts[static_cast<size_t>(call.number("attempt", 1, attempts).value_or(attempts) - 1)];
}

Reply send_workspace(const Call& call) {
    const auto [job, batch] = own_job(call);
    require_snapshot(job, *batch);
    const Attempt& attempt = chosen_attempt(call, job);
    const AttemptPart& part = attempt.part(static_cast<int>(call.number("node", 0, attempt.size() - 1).value_or(0)));
    const store::JobDirectory workspace{.worker = part.has_local_workspace ? store::servers_machine : part.worker,
                                        .user = batch->request.user,
                                        .path = part.workspace,
                                        .pool = part.pool,
                                        .edition = part.edition};
    const bool is_whole = part.outcome && handover_trouble_of(*part.outcome) == nullptr &&
                          (part.outcome->ending != Ending::lost || part.outcome->left_checkpoints);
    return stream_from(call, [&files = call.controls.job_files(), id = job.batch, workspace, is_whole](
                                 const auto& /*turn*/) { return files.open_workspace(id, workspace, is_whole); });
}

Reply send_checkpoints(const Call& call) {
    const Job job = own_job(call).first;
    const Attempt& attempt = chosen_attempt(call, job);
    const int64_t wanted = call.number("generation", 1, INT32_MAX).value_or(attempt.first_launch());
    const auto rank = static_cast<int>(call.number("node", 0, INT32_MAX).value_or(0));
    // An attempt that has saved nothing, or whose directory a later one has taken over, has no files.
    CheckpointCopy copy{.path = {call.state.identity().checkpoint_root + "/none"}};
    for (const core::Generation& generation : core::generations_of(call.state.jobs, job)) {
        const CheckpointCopy* found = generation.number == wanted ? generation.directory_of(rank) : nullptr;
        if (found != nullptr && !found->is_empty) copy = *found;
    }
    return stream_from(call, [&files = call.controls.job_files(), job, copy](const auto& /*turn*/) {
        return files.open_copy(job, copy);
    });
}

Reply check_snapshots(const Call& call) {
    Reply reply;
    reply.off_the_loop = [contents = call.controls.snapshots().existing_contents_of(call.caller.user)] {
        try {
            if (contents) contents->check();
            return json(api::SnapshotsCheck{});
        } catch (const Error& error) {
            return json(api::SnapshotsCheck{error.what()});
        }
    };
    return reply;
}

Reply show_files(const Call& call) {
    std::vector<api::FilesRow> rows;
    for (const auto& [user, bytes, unmeasured, job, largest] : call.state.store().room_taken())
        rows.push_back({user, bytes, unmeasured, job, largest});
    return json(rows);
}

}  // namespace

std::vector<Route> file_routes() {
    return {{"POST", "/v1/snapshots/{digest}", take_snapshot},
            {"GET", "/v1/jobs/{id}/snapshot", send_snapshot},
            {"GET", "/v1/jobs/{id}/workspace", send_workspace, "attempt node"},
            {"GET", "/v1/jobs/{id}/checkpoints", send_checkpoints, "attempt generation node"},
            {"GET", "/v1/snapshots", check_snapshots},
            {"GET", "/v1/files", show_files}};
}

}  // namespace berth::server
