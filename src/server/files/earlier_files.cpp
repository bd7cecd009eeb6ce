#include "server/files/earlier_files.h"

#include "os/files.h"
#include "server/store/job_directories.h"

namespace berth::server {
namespace {

// A worker whose home had the server's path did not say that it used a directory of its own. So a directory that the
// server lacks is looked for on the worker, for as long as the job could need it.
CheckpointCopy earlier_copy_of(const core::Identity& identity, const Job& job, const Attempt& attempt,
                               const AttemptPart& part) {
    CheckpointCopy copy{.id = part.launch,
                        .generation = attempt.first_launch(),
                        .written_by = attempt.first_launch(),
                        .ranks = {attempt.rank_of(part)},
                        .rank_count = attempt.size(),
                        .worker = part.worker,
                        .pool = part.pool,
                        .path = part.own_checkpoints};
    const bool has_reported = part.outcome && part.outcome->ending != Ending::lost;
    if (!copy.path.bytes.empty()) {
        copy.is_empty = has_reported && part.outcome->left_checkpoints != true;
        if (has_reported && !copy.is_empty && !part.pool.empty()) copy.stash = "checkpoints-" + part.worker;
        return copy;
    }
    copy.path = {fmt::format("{}/{}", identity.checkpoint_root, job.id())};
    if (os::exists(copy.path.bytes)) {
        copy.disk = identity.disk;
        copy.worker = copy.pool = "";
    } else {
        copy.is_empty = job.end.has_value();
    }
    return copy;
}

void record_earlier_copies(const core::Identity& identity, Job& job) {
    for (const Attempt& attempt : job.attempts) {
        std::vector<CheckpointCopy> made;
        for (const AttemptPart& part : attempt.parts) {
            CheckpointCopy copy = earlier_copy_of(identity, job, attempt, part);
            if (part.outcome && part.outcome->ending == Ending::lost && !job.end) copy.strays = {part.launch};
            const auto is_the_same = [&](const CheckpointCopy& other) {
                return other.worker == copy.worker && other.path == copy.path;
            };
            if (!copy.is_empty) std::erase_if(job.copies, is_the_same);
            const auto shared = std::ranges::find_if(made, is_the_same);
            shared != made.end() ? shared->ranks.push_back(copy.ranks.front()) : made.push_back(std::move(copy));
        }
        if (std::ranges::all_of(made, &CheckpointCopy::is_empty)) continue;
        // An attempt of those releases may have begun with nothing, so the earlier copies are not needless.
        for (CheckpointCopy& earlier : job.copies) earlier.is_missed = true;
        std::ranges::move(made, std::back_inserter(job.copies));
    }
}

}  // namespace

void record_earlier_files(store::Store& store, const core::Identity& identity) {
    constexpr int64_t jobs_at_once = 1000;
    std::optional<Batch> batch;
    for (std::vector<Job> jobs;
         !(jobs = store.jobs({jobs.empty() ? 1 : jobs.back().ids.last + 1, last_possible_id}, jobs_at_once)).empty();) {
        for (Job& job : jobs) {
            if (job.attempts.empty()) continue;
            if (!batch || batch->id() != job.batch) batch = store.batch(job.batch).value();
            const Time last_used = job.end ? job.end->at : job.attempts.back().started_at();
            for (const AttemptPart& part : job.attempts.back().parts) {
                const bool is_handed_over = os::exists(os::Path(identity.handed_over) / std::to_string(job.batch) /
                                                       api::stash_of_workspace(part.worker, part.edition));
                if (part.workspace.bytes.empty() || (!part.pool.empty() && !is_handed_over && part.outcome)) continue;
                store::add_workspace(store, job.batch,
                                     {.worker = part.has_local_workspace ? store::servers_machine : part.worker,
                                      .user = batch->request.user,
                                      .path = part.workspace,
                                      .pool = part.pool,
                                      .used_until = last_used});
            }
            if (batch->snapshot) store.put_holding({job.batch, true}, job.batch, batch->request.user, last_used);
            record_earlier_copies(identity, job);
            if (job.copies.empty()) continue;
            store.put_job(job);
            store.put_holding({job.id(), false}, job.batch, batch->request.user, last_used);
        }
    }
}

}  // namespace berth::server
