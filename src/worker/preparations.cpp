#include "worker/preparations.h"

#include "keeper/spawn_job.h"

namespace berth::worker {

namespace {

// It counts for each user, since one user's helpers may hang.
constexpr int most_preparations_at_once = 4;
constexpr Duration pause_between_tries = 300ms;
// A launch that comes later than this after the last one has the workspace checked, and the login read, again.
constexpr Duration preparation_lifetime = 1min;

// A snapshot that is gone or malformed, or a login that fails, will not mend by itself. Anything else may.
Outcome outcome_of_failed(const TaskResult& result) {
    if (result.fault == Fault::forbidden)
        return {.ending = Ending::refused, .refusal = Reason::no_user, .detail = result.error};
    if (result.fault == Fault::not_found || result.fault == Fault::usage || result.fault == Fault::too_large)
        return {.ending = Ending::launch_error, .exit_code = 126, .detail = result.error};
    return keeper::worker_fault(result.error);
}

}  // namespace

void Preparations::add(const api::Launch& launch) {
    std::erase_if(batches_, [now = std::chrono::steady_clock::now()](const auto& entry) {
        return entry.second.is_ready && now - entry.second.used_at > preparation_lifetime;
    });
    Preparation& preparation = batches_[launch.batch];
    preparation.was_reused = preparation.is_ready;
    if (preparation.is_ready) return release(launch, preparation);
    preparation.waiting.push_back(launch);
    start_helpers();
}

void Preparations::release(api::Launch launch, Preparation& preparation) const {
    preparation.used_at = std::chrono::steady_clock::now();
    if (launch.worker_env) launch.context.environment = preparation.login;
    handlers_.on_ready(launch);
}

bool Preparations::withdraw(LaunchId id) {
    for (auto& [batch, preparation] : batches_) {
        if (std::erase_if(preparation.waiting, [&](const api::Launch& launch) { return launch.id == id; }) == 0)
            continue;
        if (preparation.waiting.empty()) batches_.erase(JobId{batch});
        start_helpers();
        return true;
    }
    return false;
}

bool Preparations::forget_if_reused(JobId batch) {
    const auto found = batches_.find(batch);
    if (found == batches_.end() || !found->second.is_ready) return true;  // a sibling's refusal has just done it
    return batches_.extract(found).mapped().was_reused;
}

void Preparations::start_helpers() {
    std::map<std::string, int> under_way;
    for (const auto& [batch, preparation] : batches_) {
        if (preparation.helper) ++under_way[preparation.waiting.back().user];
    }
    for (auto& [batch, preparation] : batches_) {
        if (preparation.waiting.empty() || preparation.helper) continue;
        if (under_way[preparation.waiting.back().user]++ >= most_preparations_at_once) continue;
        const api::Launch& launch = preparation.waiting.back();
        const auto on_done = std::bind_front(&Preparations::finish, this, batch);
        try {
            const os::Fd stream =
                launch.workspace && open_stream_ ? open_stream_({.snapshot_for = launch.id}) : os::Fd();
            if (launch.workspace && !stream) return next_try_.start(pause_between_tries, [this] { start_helpers(); });
            const api::FileTask task{launch.user, launch.workspace, cache_size_, launch.worker_env};
            preparation.helper = std::make_unique<FileHelper>(loop_, task, stream, on_done);
        } catch (const Error& error) {
            loop_.post(lifetime_.guard([on_done, error] { on_done(TaskResult{Fault::system, error.what()}); }));
        }
    }
}

void Preparations::finish(JobId batch, TaskResult result) {
    const auto found = batches_.find(batch);
    if (found == batches_.end() || found->second.is_ready) return;
    Preparation& preparation = found->second;
    preparation.helper.reset();
    if (result.fault == Fault::unavailable) return next_try_.start(pause_between_tries, [this] { start_helpers(); });
    const std::vector<api::Launch> launches = std::exchange(preparation.waiting, {});
    if (result.fault) {
        batches_.erase(found);
        for (const api::Launch& launch : launches) handlers_.on_failed({launch.id, outcome_of_failed(result)});
    } else {
        preparation.is_ready = true;
        preparation.login = std::move(result.environment);
        for (const api::Launch& launch : launches) release(launch, preparation);
    }
    start_helpers();
}

}  // namespace berth::worker
