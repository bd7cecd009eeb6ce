#include "model/job_notes.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

namespace berth {
namespace {

// A start-up, or a helper thread, is not worth a note.
bool is_over_cpus(const Mean& used, double claimed) {
    return used.seconds >= 20 && used.value() > std::max(1.5 * claimed, claimed + 0.75);
}

}  // namespace

std::vector<JobNote> notes_on_use(const Claim& claim, const UseSummary& use, bool has_ended) {
    std::vector<JobNote> notes;
    if (use.idle_now > 0s && !has_ended) {
        notes.emplace_back(NoteCode::idle, "its cards have been idle for " + format_duration(use.idle_now));
    } else if (use.idle > 0s && has_ended) {
        notes.emplace_back(NoteCode::idle, "its cards were idle for " + format_duration(use.idle));
    }
    if (is_over_mem(claim, use)) notes.emplace_back(NoteCode::over_mem, describe_mem_overuse(claim, use));
    if (is_over_cpus(use.cpus, static_cast<double>(claim.millicpus) / 1000)) {
        notes.emplace_back(NoteCode::over_cpus, fmt::format("it used {:.1f} CPUs on average, over its claim of {}",
                                                            use.cpus.value().value(), format_cpus(claim.millicpus)));
    }
    return notes;
}

bool is_over_mem(const Claim& claim, const UseSummary& use) {
    return claim.mem > 0 && use.peak_mem > claim.mem;
}

std::string describe_mem_overuse(const Claim& claim, const UseSummary& use) {
    return fmt::format("it used {} of memory, over its claim of {}", format_size(use.peak_mem.value_or(0)),
                       format_size(claim.mem));
}

std::string describe_stray_use(const StrayUse& stray) {
    return fmt::format("it used {} of card {}, which it was not given; it probably sets CUDA_VISIBLE_DEVICES itself",
                       format_size(stray.vram), stray.card);
}

JobNote note_on_cut_log(Bytes cut, Bytes max_log) {
    const std::string limit = max_log > 0 ? fmt::format("for --max-log {} or ", format_size(max_log)) : "";
    return {NoteCode::log_cut, fmt::format("{} was cut from the middle of its log, {}because the disk was nearly full",
                                           format_size(cut), limit)};
}

bool code_has_changed(const Attempt& attempt, const Batch& batch) {
    return !attempt.changed_files.empty() ||
           (!attempt.commit.empty() && !batch.is_rerun && attempt.commit != batch.commit);
}

std::vector<JobNote> notes_of(const Attempt& attempt, const Batch& batch) {
    std::vector<JobNote> notes = attempt.outcome ? attempt.outcome->notes : std::vector<JobNote>();
    for (const StrayUse& stray : attempt.strays) notes.push_back({NoteCode::stray_card, describe_stray_use(stray)});
    if (!attempt.overuse.empty()) notes.push_back({NoteCode::over_vram, attempt.overuse});
    if (attempt.use)
        std::ranges::move(notes_on_use(attempt.claim, *attempt.use, attempt.outcome.has_value()),
                          std::back_inserter(notes));
    if (attempt.log_cut > 0 && std::ranges::count(notes, code_of(NoteCode::log_cut), &JobNote::code) == 0)
        notes.push_back(note_on_cut_log(attempt.log_cut, batch.request.max_log));
    if (attempt.without_limits) {
        notes.emplace_back(
            NoteCode::old_worker,
            fmt::format(
                "{} runs an older berth, which does not give a job your resource limits or say what it left running",
                attempt.worker));
    }
    if (!attempt.changed_files.empty()) {
        notes.emplace_back(NoteCode::code_changed,
                           fmt::format("{} changed after it was submitted; --snapshot freezes a job's code",
                                       join(attempt.changed_files, ", ")));
    } else if (code_has_changed(attempt, batch)) {
        notes.push_back({NoteCode::code_changed,
                         fmt::format("the code changed after it was submitted, from commit {:.12} to {:.12}",
                                     batch.commit, attempt.commit)});
    }
    return notes;
}

std::vector<JobNote> notes_of(const Job& job, const Batch& batch) {
    auto notes = job.attempts.empty() ? std::vector<JobNote>() : notes_of(job.attempts.back(), batch);
    if (job.end && !batch.callback_trouble.empty())
        notes.emplace_back(NoteCode::callback_failed, batch.callback_trouble);
    return notes;
}

}  // namespace berth
