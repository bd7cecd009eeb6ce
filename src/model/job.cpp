#include "model/job.h"

#include <array>
#include "base/error.h"

namespace berth {

std::optional<Time> Attempt::ended_at() const {
    Time last;
    for (const AttemptPart& each : parts) {
        if (!each.outcome) return std::nullopt;
        last = std::max(last, each.outcome->at.value_or(each.started_at));
    }
    return last;
}

bool Attempt::is_stopping() const {
    return std::ranges::any_of(parts, [](const AttemptPart& each) { return each.stopping.has_value(); });
}

const AttemptPart* Job::find_part(LaunchId launch) const {
    for (const Attempt& attempt : std::views::reverse(attempts)) {
        if (attempt.has_launch(launch.number)) return &attempt.part(launch.number - attempt.first_launch());
    }
    return nullptr;
}

const AttemptPart& Job::part(LaunchId launch) const {
    const AttemptPart* found = find_part(launch);
    ensure(found != nullptr, "a launch is one of its job's");
    return *found;
}

AttemptPart& Job::part(LaunchId launch) {
    size_t index = attempts.size();
    while (index > 0 && !attempts[index - 1].has_launch(launch.number)) --index;
    ensure(index > 0, "a launch is one of its job's");
    Attempt& attempt = attempts.edit(index - 1);
    return attempt.part(launch.number - attempt.first_launch());
}

StopCause as_told_to_workers(StopCause cause) {
    return contains(std::array{StopCause::mem_exceeded, StopCause::idle, StopCause::requeue, StopCause::unwanted},
                    cause)
               ? StopCause::timeout
               : cause;
}

Job afresh(Job job) {
    job.is_held_for_failures = job.approved = job.cut_off_before = job.has_been_needed = false;
    job.slices_used = job.retries_used = job.outages = 0;
    job.crowded_out_by.clear();
    job.time_run.reset();
    for (CheckpointCopy& copy : job.copies) copy.trouble.clear();
    return job;
}

bool has_run(const Outcome& outcome) {
    return outcome.ending != Ending::refused && outcome.ending != Ending::withdrawn;
}

bool has_succeeded(const Outcome& outcome) {
    return outcome.ending == Ending::exited && outcome.exit_code == 0 && !outcome.stopped &&
           !outcome.has_left_its_clients;
}

bool has_failed(const AttemptPart& part) {
    if (!part.outcome || part.outcome->stopped || part.outcome->has_lacked_its_service) return false;
    return part.outcome->exit_code.value_or(0) != 0 || part.outcome->has_left_its_clients;
}

bool has_failed_quickly(const AttemptPart& part) {
    // A job that asks to be queued again often exits with an error before the stop reaches it.
    if (!has_failed(part) || part.stopping == StopCause::requeue) return false;
    const Outcome& outcome = part.outcome.value();
    return !outcome.out_of_memory && outcome.at < part.started_at + proving_time;
}

bool ran_out_of_gpu_memory(const Outcome& outcome) {
    // These are the words of PyTorch, CUDA and its libraries, CuPy, JAX, TensorFlow and vLLM.
    constexpr std::array signs{"CUDA out of memory",           "HIP out of memory",
                               "CUDA error: out of memory",    "CUDA_ERROR_OUT_OF_MEMORY",
                               "cudaErrorMemoryAllocation",    "_STATUS_ALLOC_FAILED",
                               "cuda.memory.OutOfMemoryError", "RESOURCE_EXHAUSTED: Out of memory",
                               "ResourceExhaustedError",       "less than desired GPU memory utilization"};
    return std::ranges::any_of(signs,
                               [&](const char* sign) { return outcome.last_line.find(sign) != std::string::npos; });
}

bool has_ended(JobState state) {
    return state == JobState::succeeded || state == JobState::failed || state == JobState::cancelled;
}

bool is_legal_change(JobState from, JobState to) {
    using enum JobState;
    if (from == to) return true;
    switch (from) {
        case held:  // to running: a lost attempt turned out to be alive
        case queued:
            return to == held || to == queued || to == running || to == cancelled || to == failed;
        case running:
            return true;
        case failed:
            return to == held || to == queued || to == running || to == cancelled;
        case succeeded:
        case cancelled:
            return to == held || to == queued;
    }
    return false;
}

}  // namespace berth
