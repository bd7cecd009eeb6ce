#include "model/job_notes.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <set>
#include "model/card_mask.h"

namespace berth {
namespace {

// A start-up, or a helper thread, is not worth a note.
bool is_over_cpus(const Mean& used, double claimed) {
    return used.seconds >= 20 && used.value() > std::max(1.5 * claimed, claimed + 0.75);
}

std::vector<JobNote> notes_on_part(const AttemptPart& part, const Batch& batch) {
    std::vector<JobNote> notes = part.outcome ? part.outcome->notes : std::vector<JobNote>();
    for (const StrayUse& stray : part.strays) notes.push_back({NoteCode::stray_card, describe_stray_use(stray)});
    if (!part.overuse.empty()) notes.push_back({NoteCode::over_vram, part.overuse});
    if (!part.has_crowded_out.empty())
        notes.emplace_back(NoteCode::crowding, fmt::format("{} ran out of GPU memory while it was over its claim",
                                                           name_jobs(part.has_crowded_out)));
    if (part.use)
        std::ranges::move(notes_on_use(part.claim, *part.use, part.outcome.has_value()), std::back_inserter(notes));
    if (part.log_cut > 0 && std::ranges::count(notes, code_of(NoteCode::log_cut), &JobNote::code) == 0)
        notes.push_back(note_on_cut_log(part.log_cut, batch.request.max_log));

    if (!part.changed_files.empty()) {
        notes.emplace_back(NoteCode::code_changed,
                           fmt::format("{} changed after it was submitted; --snapshot freezes a job's code",
                                       join(part.changed_files, ", ")));
    } else if (code_has_changed(part, batch)) {
        notes.push_back({NoteCode::code_changed,
                         fmt::format("the code changed after it was submitted, from commit {:.12} to {:.12}",
                                     batch.commit, part.commit)});
    }
    return notes;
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

bool was_measured_over_mem(const AttemptPart& part) {
    return part.use && is_over_mem(part.claim, *part.use);
}

std::string describe_mem_overuse(const Claim& claim, const UseSummary& use) {
    return fmt::format("it used {} of memory, over its claim of {}", format_size(use.peak_mem.value_or(0)),
                       format_size(claim.mem));
}

std::string describe_stray_use(const StrayUse& stray) {
    return fmt::format("it used {} of card {}, which it was not given; it probably sets {} itself, or renders",
                       format_size(stray.vram), stray.card, mask_variable);
}

JobNote note_on_cut_log(Bytes cut, Bytes max_log) {
    const std::string limit = max_log > 0 ? fmt::format("for --max-log {} or ", format_size(max_log)) : "";
    return {NoteCode::log_cut, fmt::format("{} was cut from the middle of its log, {}because the disk was nearly full",
                                           format_size(cut), limit)};
}

bool code_has_changed(const AttemptPart& part, const Batch& batch) {
    return !part.changed_files.empty() || (!part.commit.empty() && !batch.is_rerun && part.commit != batch.commit);
}

std::vector<JobNote> notes_of(const Attempt& attempt, const Batch& batch) {
    std::vector<JobNote> notes;
    if (!attempt.missed.empty()) notes.emplace_back(NoteCode::checkpoint_missed, attempt.missed);
    std::set<std::string> texts;
    for (const AttemptPart& part : attempt.parts) {
        for (JobNote& note : notes_on_part(part, batch)) {
            if (!texts.insert(note.text).second) continue;
            if (attempt.size() > 1) note.text = fmt::format("rank {}: {}", attempt.rank_of(part), note.text);
            notes.push_back(std::move(note));
        }
    }
    return notes;
}

std::vector<JobNote> notes_of(const Job& job, const Batch& batch, Sight sight) {
    auto notes = job.attempts.empty() ? std::vector<JobNote>() : notes_of(job.attempts.back(), batch);
    if (!job.crowded_out_by.empty())
        notes.emplace_back(NoteCode::crowded_out,
                           fmt::format("it ran out of GPU memory within its claim, since job {} was over its own",
                                       job.crowded_out_by.back()));
    if (sight != Sight::of_anyone && job.attempts.empty() && !batch.setup_trouble.empty())
        notes.emplace_back(NoteCode::setup_failed, batch.setup_trouble);
    if (!batch.unseen_warnings.empty()) notes.emplace_back(NoteCode::submit_warning, batch.unseen_warnings);
    if (job.end && !batch.callback_trouble.empty())
        notes.emplace_back(NoteCode::callback_failed,
                           sight == Sight::of_the_owner
                               ? batch.callback_trouble
                               : batch.callback_trouble.substr(0, batch.callback_trouble.find(':')) +
                                     " failed; `berth show` tells the job's owner how");
    return notes;
}

}  // namespace berth
