#include "server/core/jobs/running/attempt_text.h"

#include "base/error.h"
#include "model/ending.h"
#include "model/job_notes.h"
#include "sched/describe.h"

namespace berth::core {

namespace {

std::string describe_oom_kill(const AttemptPart& part) {
    std::string killed = "killed because the machine ran out of memory";
    const auto peak = part.outcome.value().peak_with_cache;
    if (part.claim.mem == 0) return killed + "; it gave no --mem, so none was kept for it";
    if (was_measured_over_mem(part)) return killed + "; " + describe_mem_overuse(part.claim, part.use.value());
    if (!peak) return killed;
    return fmt::format("{}; it held up to {}, cached files included, and its claim was {}", killed, format_size(*peak),
                       format_size(part.claim.mem));
}

std::string describe_cause(const AttemptPart& part) {
    const Outcome& outcome = part.outcome.value();
    if (outcome.has_left_its_clients) return "it exited with code 0, but a service has to run until it is stopped";
    if (outcome.stopped == StopCause::timeout) return "it reached its --time limit";
    if (outcome.stopped == StopCause::other_rank) return "it was stopped, since another rank had ended badly";
    if (outcome.ending == Ending::withdrawn) return "it was not launched";
    if (outcome.stopped == StopCause::preempted) return "it was preempted";
    if (outcome.stopped == StopCause::unwanted) return "it was stopped, since it was no longer wanted";
    if (outcome.stopped == StopCause::requeue) return "it was stopped to be queued again";
    if (outcome.stopped == StopCause::idle && part.is_in_background && (!part.use || part.use->idle_now == 0s))
        return fmt::format("its script had exited, and what that left in the background did nothing for {}",
                           format_duration(patience_with_background));
    if (outcome.stopped == StopCause::idle)
        return fmt::format("its cards were idle for {}, so --idle-timeout or job_idle_timeout stopped it",
                           format_duration(part.use.value_or(UseSummary{}).idle_now));
    if (outcome.stopped == StopCause::mem_exceeded)
        return describe_mem_overuse(part.claim, part.use.value_or(UseSummary{}));
    if (outcome.out_of_memory) return describe_oom_kill(part);
    if (outcome.stopped == StopCause::vram_exceeded || outcome.stopped == StopCause::vram_outgrown)
        return part.overuse.empty() && !part.strays.empty() ? describe_stray_use(part.strays.front()) : part.overuse;
    if (outcome.stopped == StopCause::cancel) return part.stopping ? "it was cancelled" : "its terminal hung up";
    return outcome.detail.empty() ? fmt::format("exit code {}", outcome.exit_code.value_or(0)) : outcome.detail;
}

}  // namespace

std::string describe_place(const Attempt& attempt) {
    if (attempt.size() == 1) return "on " + attempt.part(0).worker + sched::describe_cards(attempt.part(0).claim, ", ");
    Strings workers;
    for (const AttemptPart& part : attempt.parts) workers.push_back(part.worker);
    return fmt::format("on {} workers: {}", attempt.size(), sched::name_workers(std::move(workers)));
}

std::string describe_part(const AttemptPart& part) {
    if (!part.outcome) return "running";
    return describe_cause(part) + (part.outcome->has_lacked_its_service ? ", while its service was down" : "") +
           (part.outcome->outlasted_grace ? "; it outlasted its --grace, and was killed" : "");
}

std::string describe_outcome(const Attempt& attempt) {
    const AttemptPart& part = attempt.deciding_part();
    const auto rank = failed_rank_of(attempt);
    return (rank ? fmt::format("rank {}, on {}: ", *rank, part.worker) : "") + describe_part(part);
}

std::optional<int> failed_rank_of(const Attempt& attempt) {
    const auto& outcome = attempt.deciding_part().outcome;
    if (attempt.size() == 1 || !outcome || has_succeeded(*outcome)) return std::nullopt;
    constexpr std::array causes_for_all{StopCause::cancel,  StopCause::timeout,    StopCause::preempted,
                                        StopCause::requeue, StopCause::other_rank, StopCause::unwanted};
    return contains(causes_for_all, outcome->stopped) ? std::nullopt : std::optional(attempt.deciding_rank);
}

std::optional<std::string> describe_handover_trouble(const Attempt& attempt) {
    for (const AttemptPart& part : attempt.parts) {
        if (const JobNote* note = part.provisional_outcome ? handover_trouble_of(*part.provisional_outcome) : nullptr)
            return fmt::format("{}; {} stays, and tries again", note->text, part.worker);
    }
    return std::nullopt;
}

}  // namespace berth::core
