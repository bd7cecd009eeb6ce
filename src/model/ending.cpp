#include "model/ending.h"

#include <array>

#include "model/job_notes.h"

namespace berth {
namespace {

constexpr size_t free_crowdings = 3;

// What lets a job run again, although it has come to such an end.
enum class SecondChance { none, a_retry, a_slice, preemptible_or_a_retry };

struct EndRule {
    EndReason reason;
    JobState state;   // Exit code 0 is the one exception.
    int exit_status;  // An end with 0 is no failure.
    bool prefers_own_exit_code;
    SecondChance second_chance;
};

constexpr std::array end_rules{
    EndRule{EndReason::exit, JobState::failed, 125, true, SecondChance::a_retry},
    EndRule{EndReason::signal, JobState::failed, 125, true, SecondChance::a_retry},
    EndRule{EndReason::launch_error, JobState::failed, 126, true, SecondChance::none},
    EndRule{EndReason::timeout, JobState::failed, 124, false, SecondChance::a_slice},
    EndRule{EndReason::lost, JobState::failed, 125, false, SecondChance::preemptible_or_a_retry},
    EndRule{EndReason::vram_exceeded, JobState::failed, 125, false, SecondChance::none},
    EndRule{EndReason::mem_exceeded, JobState::failed, 125, false, SecondChance::none},
    EndRule{EndReason::idle, JobState::failed, 125, false, SecondChance::none},
    EndRule{EndReason::user, JobState::cancelled, 125, false, SecondChance::none},
    EndRule{EndReason::dependency, JobState::cancelled, 125, false, SecondChance::none},
    EndRule{EndReason::pruned, JobState::cancelled, 0, false, SecondChance::none},
    EndRule{EndReason::unneeded, JobState::cancelled, 0, false, SecondChance::none},
    EndRule{EndReason::rejected, JobState::cancelled, 125, false, SecondChance::none},
    EndRule{EndReason::expired, JobState::cancelled, 125, false, SecondChance::none}};
static_assert(end_rules.size() == boost::mp11::mp_size<boost::describe::describe_enumerators<EndReason>>());

const EndRule& rule_for(EndReason reason) {
    return *std::ranges::find(end_rules, reason, &EndRule::reason);
}

// A stop that is no fault of the job's gives no reason, and the job is queued again at no cost.
std::optional<EndReason> reason_for(StopCause cause, bool has_slices) {
    switch (cause) {
        case StopCause::cancel:
        case StopCause::unwanted:
            return EndReason::user;
        case StopCause::timeout:
            return EndReason::timeout;
        case StopCause::vram_exceeded:
            return EndReason::vram_exceeded;
        case StopCause::mem_exceeded:
            return EndReason::mem_exceeded;
        case StopCause::idle:
            return EndReason::idle;
        case StopCause::allocation_end:
            return has_slices ? EndReason::timeout : EndReason::lost;
        case StopCause::superseded:
        case StopCause::other_rank:
        case StopCause::shutdown:
            return EndReason::lost;
        case StopCause::preempted:
        case StopCause::requeue:
        case StopCause::vram_outgrown:
            break;
    }
    return std::nullopt;
}

std::optional<EndReason> reason_for(const AttemptPart& part, const Request& request,
                                    const Circumstances& circumstances) {
    const Outcome& outcome = part.outcome.value();
    if (outcome.stopped) return reason_for(*outcome.stopped, request.slices > 1);
    if (outcome.ending == Ending::launch_error) return EndReason::launch_error;
    if (outcome.ending == Ending::lost || !has_run(outcome)) return EndReason::lost;
    // A job can grow so fast that the kernel stops it before berth does.
    if (outcome.out_of_memory && circumstances.stops_jobs_over_mem && was_measured_over_mem(part))
        return EndReason::mem_exceeded;
    return outcome.ending == Ending::signalled ? EndReason::signal : EndReason::exit;
}

Ruling rule_on_outcome(const Job& job, const Batch& batch, const Circumstances& circumstances) {
    const Request& request = request_of(job, batch);
    const AttemptPart& part = job.attempts.back().deciding_part();
    const auto reason = reason_for(part, request, circumstances);
    if (!reason || has_succeeded(part.outcome.value())) return {reason};
    // It was to be queued again anyway, as for a downtime.
    if (reason == EndReason::lost && part.stopping == StopCause::requeue) return {};
    if (part.outcome->has_lacked_its_service) return {};
    if (circumstances.was_crowded_out && job.crowded_out_by.size() <= free_crowdings && !request.needs_input) return {};
    const bool is_cut_off = reason == EndReason::lost && part.outcome->stopped == StopCause::allocation_end;
    if (is_cut_off && !job.cut_off_before && !circumstances.had_the_whole_allocation)
        return {.cost = Cost::its_one_cut_off};
    const SecondChance chance = rule_for(*reason).second_chance;
    if (chance == SecondChance::preemptible_or_a_retry && request.preemptible) return {};
    if (chance == SecondChance::a_slice)
        return job.slices_used + 1 < request.slices ? Ruling{.cost = Cost::a_slice} : Ruling{reason};
    return chance != SecondChance::none && job.retries_used < batch.retries ? Ruling{.cost = Cost::a_retry}
                                                                            : Ruling{reason};
}

// The earliest that the part's trouble can have begun. Ranks fail within moments of each other, and their reports may
// arrive in any order. A loss is noticed late, and a part that was stopped may have used all of its grace.
Time start_of_trouble(const AttemptPart& part, Duration grace) {
    const Outcome& outcome = part.outcome.value();
    if (outcome.stopped == StopCause::other_rank || (outcome.ending == Ending::withdrawn && part.stopping))
        return Time::max();
    if (!has_run(outcome) || outcome.ending == Ending::launch_error) return Time::min();
    if (outcome.ending == Ending::lost) return part.started_at - grace;
    return outcome.at.value() - (outcome.stopped ? grace : outcome.lingered);
}

}  // namespace

bool has_ended_badly(const AttemptPart& part) {
    if (!part.outcome || has_succeeded(*part.outcome) || part.outcome->has_lacked_its_service) return false;
    if (!part.outcome->stopped) return part.outcome->ending != Ending::withdrawn;
    const auto reason = reason_for(*part.outcome->stopped, false);
    return reason && rule_for(*reason).state == JobState::failed;
}

const JobNote* handover_trouble_of(const Outcome& outcome) {
    const auto note = std::ranges::find(outcome.notes, code_of(NoteCode::handover_failed), &JobNote::code);
    return note == outcome.notes.end() ? nullptr : &*note;
}

Outcome settled(Outcome outcome, const AttemptPart& part, Time now) {
    if (part.provisional_outcome && outcome.ending == Ending::lost && !outcome.left_checkpoints) {
        outcome = *part.provisional_outcome;
        if (handover_trouble_of(outcome) == nullptr)
            outcome.notes.emplace_back(NoteCode::handover_failed,
                                       "its rented worker went before all of its files were through");
    }
    if (part.stopping && outcome.stopped == as_told_to_workers(*part.stopping)) outcome.stopped = part.stopping;
    if (handover_trouble_of(outcome) != nullptr && outcome.stopped != StopCause::cancel &&
        outcome.ending != Ending::lost) {
        outcome.ending = Ending::lost;
        outcome.stopped.reset();
        outcome.detail = fmt::format("it ended with exit code {}, but its files were lost with its rented worker",
                                     outcome.exit_code.value_or(0));
    }
    // The worker's clock knows when a job ended during an outage, but it may be off.
    outcome.at = std::clamp(outcome.at.value_or(now), std::min(part.started_at, now), now);
    return outcome;
}

int find_deciding_rank(const Attempt& attempt, Duration grace) {
    std::optional<std::pair<Time, int>> first;
    for (const AttemptPart& part : attempt.parts) {
        if (!part.outcome || has_succeeded(*part.outcome)) continue;
        const std::pair trouble(start_of_trouble(part, grace), attempt.rank_of(part));
        first = std::min(trouble, first.value_or(trouble));
    }
    return first ? first->second : 0;
}

Ruling rule_on(const Job& job, const Batch& batch, const Circumstances& circumstances) {
    const Ruling ruling = job.requeue_requested ? Ruling{} : rule_on_outcome(job, batch, circumstances);
    if (job.cancel_requested && (!ruling.end || ruling.end == EndReason::lost)) return {EndReason::user};
    // Input cannot be given a second time, and a terminal's user should not find a fresh program in the old one's
    // place.
    const bool was_stopped = job.attempts.back().deciding_part().outcome.value().stopped.has_value();
    const bool runs_only_once = batch.request.needs_input || (batch.request.needs_terminal && was_stopped);
    return !ruling.end && runs_only_once ? Ruling{EndReason::lost} : ruling;
}

Job ended(Job job, JobEnd end) {
    const std::string cause = std::exchange(job.cancel_cause, "");
    const auto cancelled_as = std::exchange(job.cancelled_as, std::nullopt);
    if (end.reason == EndReason::user && !cause.empty()) end.detail = cause;
    if (end.reason == EndReason::user && cancelled_as) end.reason = *cancelled_as;
    const EndRule& rule = rule_for(end.reason);
    end.is_no_failure = end.is_no_failure || rule.exit_status == 0;
    job.end = std::move(end);
    const bool is_success = rule.reason == EndReason::exit && exit_code_of(job) &&
                            has_succeeded(job.attempts.back().deciding_part().outcome.value());
    job.state = is_success ? JobState::succeeded : rule.state;
    job.makes_way_for.reset();
    job.approval.reset();
    job.awaits_dependencies = job.awaits_checkpoints = job.awaits_service = false;
    job.cancel_requested = false;
    return job;
}

std::optional<int> exit_code_of(const Job& job) {
    if (!job.end || job.attempts.empty()) return std::nullopt;
    const Attempt& attempt = job.attempts.back();
    if (attempt.ended_at() != job.end->at) return std::nullopt;
    return attempt.deciding_part().outcome.value().exit_code;
}

Failure failure_of(const Job& job) {
    const JobEnd& end = job.end.value();
    const EndRule& rule = rule_for(end.reason);
    const int own = rule.prefers_own_exit_code ? exit_code_of(job).value_or(0) : 0;
    const int status = own != 0 ? own : rule.exit_status;
    return {job.ids, job.state, end.is_no_failure ? 0 : status, end.detail, end.first_failure};
}

}  // namespace berth
