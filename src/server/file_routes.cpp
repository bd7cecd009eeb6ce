// Snapshots and the files of jobs. Each route answers with a stream.
#include "base/digest.h"
#include "os/unix_socket.h"
#include "server/job_files.h"
#include "server/routes.h"

namespace berth::server {

namespace {

// `open` is given the turn, to keep for as long as it works.
Reply stream_from(const Call& call, std::function<os::Fd(std::shared_ptr<void> turn)> open) {
    const auto turn = call.controls.take_transfer_turn(call.caller.user);
    return stream_reply(call, turn, [turn, open = std::move(open)] { return open(turn); });
}

std::pair<Job, std::shared_ptr<const Batch>> own_job(const Call& call) {
    Job job = call.state.jobs.get(call.job_id());
    auto batch = call.state.jobs.batch(job.batch);
    if (call.caller.read_only) fail(Fault::forbidden, "a read-only token reads no files");
    if (batch->request.user != call.caller.user)
        fail(Fault::forbidden, "job {} belongs to {}; only its owner reads its files", job.id(), batch->request.user);
    return {std::move(job), std::move(batch)};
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

template <api::FileSet Set>
Reply send_files(const Call& call) {
    auto [job, batch] = own_job(call);
    if (Set == api::FileSet::workspace) require_snapshot(job, *batch);
    if (job.attempts.empty()) fail(Fault::refused, "job {} has not run", job.id());
    const int64_t attempts = std::ssize(job.attempts);
    const auto attempt = static_cast<size_t>(call.number("attempt", 1, attempts).value_or(attempts) - 1);
    const Attempt& chosen = job.attempts.at(attempt);
    const AttemptPart part = chosen.part(static_cast<int>(call.number("node", 0, chosen.size() - 1).value_or(0)));
    return stream_from(call, [&files = call.controls.job_files(), job = job, part](const auto& /*turn*/) {
        return files.open(job, part, Set);
    });
}

}  // namespace

std::vector<Route> file_routes() {
    return {{"POST", "/v1/snapshots/{digest}", take_snapshot},
            {"GET", "/v1/jobs/{id}/snapshot", send_snapshot},
            {"GET", "/v1/jobs/{id}/workspace", send_files<api::FileSet::workspace>},
            {"GET", "/v1/jobs/{id}/checkpoints", send_files<api::FileSet::checkpoints>}};
}

}  // namespace berth::server
