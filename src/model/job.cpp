#include "model/job.h"

namespace berth {

bool has_failed(const Attempt& attempt) {
    return attempt.outcome && !attempt.outcome->stopped && attempt.outcome->exit_code.value_or(0) != 0;
}

bool has_failed_quickly(const Attempt& attempt) {
    if (!has_failed(attempt) || attempt.claim.cards.empty()) return false;
    const Outcome& outcome = attempt.outcome.value();
    return !outcome.out_of_memory && outcome.at < attempt.started_at + proving_time;
}

const Attempt* attempt_with_checkpoints(const Job& job) {
    const auto found = std::find_if(job.attempts.rbegin(), job.attempts.rend(), [](const Attempt& attempt) {
        if (!attempt.outcome || !attempt.pid) return false;
        return attempt.own_checkpoints.bytes.empty() || attempt.outcome->left_checkpoints;
    });
    return found == job.attempts.rend() ? nullptr : &*found;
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
            return to == held || to == queued || to == running;
        case succeeded:
        case cancelled:
            return to == held || to == queued;
    }
    return false;
}

std::optional<int> exit_code_of(const Job& job) {
    if (!job.end || job.attempts.empty()) return std::nullopt;
    const auto& outcome = job.attempts.back().outcome;
    if (!outcome || outcome->at != job.end->at) return std::nullopt;
    return outcome->exit_code;
}

int exit_status_of(const Job& job) {
    const EndReason reason = job.end.value().reason;
    if (reason == EndReason::timeout) return 124;
    if (reason == EndReason::launch_error) return exit_code_of(job).value_or(126);
    const bool is_its_own = reason == EndReason::exit || reason == EndReason::signal;
    return is_its_own ? exit_code_of(job).value_or(125) : 125;
}

}  // namespace berth
