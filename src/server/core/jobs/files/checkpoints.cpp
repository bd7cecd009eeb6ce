#include "server/core/jobs/files/checkpoints.h"

#include "server/core/jobs/files/copies.h"
#include "transfer/checkpoint_layout.h"

namespace berth::core {
namespace {

// Two workers that share a disk may have it under different paths.
os::Path root_for(const JobTable& table, const AttemptPart& part) {
    return part.disk == table.identity().disk ? table.identity().checkpoint_root
                                              : table.node(part.worker).spec.checkpoint_root.bytes;
}

std::string holder_of_disk(const JobTable& table, const AttemptPart& part) {
    return part.disk == table.identity().disk ? "" : part.worker;
}

// A disk gets a new name if its old one is removed, and the copies of release 1.1.0 have none.
bool is_on_disk_of(const JobTable& table, const CheckpointCopy& copy, const AttemptPart& part) {
    return copy.stash.empty() &&
           (copy.disk == part.disk || (copy.worker == holder_of_disk(table, part) &&
                                       os::Path(copy.path.bytes).parent_path() == root_for(table, part)));
}

bool is_directory_of(const JobTable& table, JobId job, const CheckpointCopy& copy, const AttemptPart& part) {
    return is_on_disk_of(table, copy, part) &&
           os::Path(copy.path.bytes).filename() == os::Path(checkpoint_directory_of(table, job, part).bytes).filename();
}

const CheckpointCopy* copy_in_directory_of(const JobTable& table, const Job& job, const AttemptPart& part) {
    const auto found = std::ranges::find_if(
        job.copies, [&](const CheckpointCopy& copy) { return is_directory_of(table, job.id(), copy, part); });
    return found == job.copies.end() ? nullptr : &*found;
}

std::vector<int> ranks_on_disk_of(const Attempt& attempt, const AttemptPart& part) {
    std::vector<int> ranks;
    for (const AttemptPart& other : attempt.parts) {
        if (other.disk == part.disk) ranks.push_back(attempt.rank_of(other));
    }
    return ranks;
}

// A job keeps its path for as long as it can, since programs write that into their checkpoints.
std::string choose_name(const JobTable& table, const Job& job, const AttemptPart& part) {
    const int resumes_from = job.attempts.back().resumes_from;
    const CheckpointCopy* newest = nullptr;
    std::string name = std::to_string(job.id());
    for (const CheckpointCopy& copy : job.copies) {
        if (!is_on_disk_of(table, copy, part)) continue;
        if (os::Path(copy.path.bytes).filename() == name)
            name += fmt::format(".{}", job.attempts.back().first_launch());
        const bool may_replace = (!copy.is_missed || copy.generation == resumes_from) && !copy.is_dropped &&
                                 !copy.is_held && resumes_from > 0;
        if (may_replace && (newest == nullptr || copy.newness() > newest->newness())) newest = &copy;
    }
    return newest != nullptr ? os::Path(newest->path.bytes).filename().native() : name;
}

// True if all ranks go on in the one directory that all ranks had before.
bool goes_on_in_place(const JobTable& table, const Job& job) {
    const Attempt& attempt = job.attempts.back();
    const CheckpointCopy* copy = copy_in_directory_of(table, job, attempt.part(0));
    // Under a new name of its disk the directory may be gone, which only reading it shows.
    return copy != nullptr && (copy->disk.empty() || copy->disk == attempt.part(0).disk) &&
           copy->generation == attempt.resumes_from && std::ssize(copy->ranks) == copy->rank_count &&
           std::ssize(ranks_on_disk_of(attempt, attempt.part(0))) == attempt.size();
}

// From here on the attempt's directories are the newest generation, and those that they replace are no more.
void record_generation(const JobTable& table, Job& job) {
    Attempt& attempt = job.attempts.back();
    const bool is_in_place = goes_on_in_place(table, job);
    const auto source = std::ranges::find(job.copies, attempt.resumes_from, &CheckpointCopy::generation);
    const int without_source = table.batch(job.batch)->origins ? CheckpointCopy::by_another_job : 0;
    const int began_with = source == job.copies.end() ? without_source : source->written_by;
    for (const AttemptPart& part : attempt.parts) {
        std::vector<int> ranks = ranks_on_disk_of(attempt, part);
        if (ranks.front() != attempt.rank_of(part)) continue;
        const CheckpointCopy* earlier = is_in_place ? copy_in_directory_of(table, job, part) : nullptr;
        CheckpointCopy copy{.id = earlier != nullptr ? earlier->id : part.launch,
                            .generation = attempt.first_launch(),
                            .written_by = attempt.first_launch(),
                            .began_with = began_with,
                            .ranks = std::move(ranks),
                            .rank_count = attempt.size(),
                            .disk = part.disk,
                            .worker = holder_of_disk(table, part),
                            .path = checkpoint_directory_of(table, job.id(), part),
                            .is_draft = earlier != nullptr ? earlier->is_draft : attempt.is_getting_ready};
        if (!copy.worker.empty()) copy.pool = part.pool;
        std::erase_if(job.copies,
                      [&](const CheckpointCopy& old) { return is_directory_of(table, job.id(), old, part); });
        job.copies.push_back(std::move(copy));
    }
    set_missed(job, attempt.resumes_from, false);
    attempt.is_getting_ready = false;
}

// The directory that a part of the latest attempt has, or -1 while that attempt gets ready.
ptrdiff_t place_of_own_copy(const Job& job, int rank) {
    const auto found = std::ranges::find_if(job.copies, [&](const CheckpointCopy& copy) {
        return copy.generation == job.attempts.back().first_launch() && copy.stash.empty() &&
               contains(copy.ranks, rank);
    });
    return found == job.copies.end() ? -1 : found - job.copies.begin();
}

void record_handover(Job& job, LaunchId launch) {
    const std::string stash = api::stash_of_checkpoints(launch);
    const ptrdiff_t own = place_of_own_copy(job, job.attempts.back().rank_of(job.part(launch)));
    if (own < 0 || std::ranges::count(job.copies, stash, &CheckpointCopy::stash) > 0) return;
    CheckpointCopy copy = job.copies[static_cast<size_t>(own)];
    copy.stash = stash;
    copy.strays = {};
    if (!copy.pool.empty()) job.copies.push_back(std::move(copy));
}

void take_snag(const JobTable& table, Job& job, const Snag& snag, const std::string& cause) {
    // The server has sent the one that is easiest to reach.
    CheckpointCopy* source = nullptr;
    for (CheckpointCopy& copy : job.copies) {
        if (copy.id != snag.copy) continue;
        if (snag.kind == SnagKind::directory_held && copy.stash.empty()) copy.is_held = !copy.strays.empty();
        const bool was_readable =
            copy.generation == job.attempts.back().resumes_from && reach_of(table, copy) == Reach::now;
        if (was_readable && (source == nullptr || !copy.stash.empty())) source = &copy;
    }
    if (snag.kind == SnagKind::source_unreadable && source != nullptr) source->trouble = cause.substr(0, 1000);
}

bool program_has_run(const AttemptPart& part) {
    return has_run(part.outcome.value()) && part.outcome->ending != Ending::launch_error;
}

bool has_left_nothing(const AttemptPart& part, const CheckpointCopy& copy) {
    if (!part.outcome) return false;
    return program_has_run(part) ? part.outcome->left_checkpoints == false : copy.began_with == 0;
}

// An attempt that never ran, or has left nothing, must not hide the copies that it has missed. It still hides the one
// that it began with, whose files it may have deleted.
void forget_fruitless_generation(Job& job) {
    const Attempt& attempt = job.attempts.back();
    const auto is_own = [&](const CheckpointCopy& copy) { return copy.generation == attempt.first_launch(); };
    const auto has_files = [&](const CheckpointCopy& copy) { return is_own(copy) && !copy.is_empty; };
    const bool has_left_files = std::ranges::any_of(job.copies, has_files);
    if (has_left_files && std::ranges::any_of(attempt.parts, program_has_run)) return;
    if (!has_left_files)
        std::erase_if(job.copies, [&](const CheckpointCopy& copy) { return is_own(copy) && copy.began_with == 0; });
    for (CheckpointCopy& copy : job.copies) {
        if (is_own(copy)) copy.written_by = copy.began_with;
    }
}

}  // namespace

void set_missed(Job& job, int generation, bool is_missed) {
    for (CheckpointCopy& copy : job.copies) {
        if (copy.generation == generation) copy.is_missed = is_missed;
    }
}

RawText checkpoint_directory_of(const JobTable& table, JobId job, const AttemptPart& part) {
    if (!part.own_checkpoints.bytes.empty()) return part.own_checkpoints;
    return {fmt::format("{}/{}", table.identity().checkpoint_root, job)};
}

void plan_checkpoints(const JobTable& table, Job& job) {
    Attempt& attempt = job.attempts.back();
    const Resumption resumption = find_resumption(table, job);
    const auto origin = table.batch(job.batch)->origin_of(job.id());
    for (const Generation& generation : resumption.missed) set_missed(job, generation.number, true);
    if (resumption.from) attempt.resumes_from = resumption.from->number;
    if (!resumption.missed.empty()) {
        attempt.missed = fmt::format(
            "it began with {}, since {}",
            resumption.from ? fmt::format("the checkpoints of attempt {}", attempt_of(job, *resumption.from))
            : origin        ? fmt::format("the checkpoints of job {}", *origin)
                            : "no checkpoints",
            describe_obstacle(table, job, resumption.missed.front()));
    }
    for (AttemptPart& part : attempt.parts) {
        const os::Path path = root_for(table, part) / choose_name(table, job, part);
        if (path != checkpoint_directory_of(table, job.id(), part).bytes) part.own_checkpoints = {path};
    }
    attempt.is_getting_ready = resumption.from && (!goes_on_in_place(table, job) ||
                                                   !copy_in_directory_of(table, job, attempt.part(0))->strays.empty());
    // A rank would give up on another whose worker first has to pull or install for minutes.
    if (attempt.size() > 1 && table.batch(job.batch)->brings_environment()) attempt.is_getting_ready = true;
    if (origin && !resumption.from) attempt.is_getting_ready = true;
    if (!attempt.is_getting_ready) record_generation(table, job);
}

api::CheckpointPlan checkpoint_plan_for(const JobTable& table, const Job& job, int rank) {
    const Attempt& attempt = job.attempts.back();
    const AttemptPart& part = attempt.part(rank);
    const os::Path name = os::Path(checkpoint_directory_of(table, job.id(), part).bytes).filename();
    api::CheckpointPlan plan{.directory = {table.node(part.worker).spec.checkpoint_root.bytes / name},
                             .hands_over = !part.pool.empty() && part.disk != table.identity().disk,
                             .awaits_start = attempt.is_getting_ready};
    if (const ptrdiff_t own = place_of_own_copy(job, rank); own >= 0) {
        plan.copy = job.copies[static_cast<size_t>(own)].id;
        plan.installs = job.copies[static_cast<size_t>(own)].is_draft;
        return plan;
    }
    const CheckpointCopy* replaced = copy_in_directory_of(table, job, part);
    const bool is_in_place = goes_on_in_place(table, job);
    plan.ranks = ranks_on_disk_of(attempt, part);
    plan.copy = is_in_place ? replaced->id : attempt.part(plan.ranks.front()).launch;
    plan.installs = true;
    if (plan.ranks.front() != rank) return plan;
    if (replaced != nullptr) {
        plan.replaced = replaced->id;
        plan.strays = replaced->strays;
    }
    plan.gathers = !is_in_place;
    plan.generation = attempt.resumes_from;
    for (const Generation& generation : generations_of(table, job)) {
        if (generation.number == attempt.resumes_from) plan.sources = generation.sources();
    }
    const auto origin = attempt.resumes_from == 0 ? table.batch(job.batch)->origin_of(job.id()) : std::nullopt;
    if (const auto result = origin ? final_generation_of(table, table.find(*origin).value_or(Job{})) : std::nullopt) {
        plan.origin = *origin;
        plan.generation = result->number;
        plan.sources = result->sources();
    }
    return plan;
}

void note_ready(JobTable& table, const std::string& worker, LaunchId launch) {
    const auto before = table.running(launch, worker);
    if (!before || before->part(launch).stopping) return;
    // A worker says it again after a broken link.
    if (!before->attempts.back().is_getting_ready) return table.tell(worker, {.start = launch});
    Job job = *before;
    job.part(launch).is_ready = true;
    const auto& parts = job.attempts.back().parts;
    if (std::ranges::all_of(parts,
                            [](const AttemptPart& part) { return part.is_ready && !part.outcome && !part.stopping; })) {
        record_generation(table, job);
        for (const AttemptPart& part : parts) table.tell(part.worker, {.start = job.launch_of(part)});
    }
    table.update(*before, job);
}

void settle_copy(JobTable& table, Job& job, LaunchId launch) {
    const Attempt& attempt = job.attempts.back();
    const AttemptPart& part = job.part(launch);
    const Outcome& outcome = part.outcome.value();
    if (outcome.snag) take_snag(table, job, *outcome.snag, outcome.detail);
    const ptrdiff_t own = place_of_own_copy(job, attempt.rank_of(part));
    if (own < 0) return;
    CheckpointCopy& copy = job.copies[static_cast<size_t>(own)];
    if (table.presumed_lost().contains(launch) && outcome.left_checkpoints == std::nullopt)
        copy.strays.push_back(launch.number);
    copy.is_draft = copy.is_draft && !part.pid;
    copy.is_empty =
        std::ranges::all_of(copy.ranks, [&](int rank) { return has_left_nothing(attempt.part(rank), copy); });
    if (outcome.left_checkpoints == true && handover_trouble_of(outcome) == nullptr) record_handover(job, launch);
}

void note_handed_over(JobTable& table, const std::string& worker, LaunchId launch) {
    const auto before = table.running(launch, worker);
    if (!before) return;
    Job job = *before;
    record_handover(job, launch);
    table.update(*before, job);
}

void drop_old_copies(JobTable& table, Job& job, bool has_ended) {
    const Attempt& attempt = job.attempts.back();
    for (const AttemptPart& part : attempt.parts) {
        // Its draft was never recorded. The name is that of its launch, so no later attempt can be using it.
        const transfer::CheckpointLayout layout(checkpoint_directory_of(table, job.id(), part).bytes);
        if (attempt.is_getting_ready && (part.pool.empty() || holder_of_disk(table, part).empty()))
            table.give_up_directory(job, holder_of_disk(table, part), layout.draft(part.launch));
    }
    forget_fruitless_generation(job);
    const std::vector<Generation> generations = generations_of(table, job);
    if (generations.empty() || generations.front().reach != Reach::now) return;
    // Until the end, a copy on a worker spares sending it again, and serves if the newest one's worker goes.
    const auto is_on_server = [](const CheckpointCopy& copy) { return copy.worker.empty() || !copy.stash.empty(); };
    const auto is_unsafe = [](const CheckpointCopy& copy) {
        return !copy.strays.empty() || (!copy.pool.empty() && copy.stash.empty() && !copy.is_empty);
    };
    const auto& newest = generations.front().directories;
    if ((!has_ended && !std::ranges::all_of(newest, is_on_server)) || std::ranges::any_of(newest, is_unsafe)) return;
    for (CheckpointCopy& copy : job.copies) {
        if (copy.newness() >= newest.front().newness() || copy.is_missed || copy.is_dropped || copy.disk.empty())
            continue;
        copy.is_dropped = true;
        table.give_up_copy(job, copy);
    }
    std::erase_if(job.copies, [](const CheckpointCopy& copy) { return copy.is_dropped && !copy.stash.empty(); });
}

void forget_stray(Job& job, int launch) {
    for (CheckpointCopy& copy : job.copies) {
        std::erase(copy.strays, launch);
        copy.is_held = copy.is_held && !copy.strays.empty();
    }
}

void forget_stray(JobTable& table, LaunchId launch) {
    const auto before = table.find(launch.job);
    const auto has_it = [&](const CheckpointCopy& copy) { return contains(copy.strays, launch.number); };
    if (!before || std::ranges::none_of(before->copies, has_it)) return;
    Job job = *before;
    forget_stray(job, launch.number);
    // It may have made its directory again after that was removed.
    for (const CheckpointCopy& copy : before->copies) {
        if (copy.is_dropped && has_it(copy)) table.give_up_copy(job, copy);
    }
    job.end ? table.store().put_job(job) : table.update(*before, job);
    if (job.end) table.note_holding(job);
}

void review_checkpoints(JobTable& table) {
    while (const auto id = table.take_job_to_review()) {
        const Job before = table.get(*id);
        const std::optional<Generation> awaited = find_resumption(table, before).awaited;
        Job job = before;
        job.awaits_checkpoints = awaited && awaited->reach != Reach::gone;
        if (awaited && awaited->reach == Reach::gone) {
            // After this the user knows, so a `retry` goes on without them.
            set_missed(job, awaited->number, true);
            const std::string detail = "its next slice cannot begin, since " + describe_obstacle(table, job, *awaited);
            table.update(before, ended(job, {EndReason::lost, table.now(), detail}));
        } else if (job.awaits_checkpoints != before.awaits_checkpoints) {
            table.update(before, job);
        }
    }
}

}  // namespace berth::core
