#include "server/core/jobs/submit/draft.h"

#include <span>

#include "api/variables.h"
#include "base/digest.h"
#include "base/json.h"
#include "base/units.h"
#include "model/card_mask.h"
#include "os/spawn.h"
#include "server/core/jobs/submit/command_checks.h"
#include "snapshot/relocation.h"
#include "transfer/folder.h"

namespace berth::core {
namespace {

// Linux's own limits, with its usual stack size. A job past them could not be launched.
constexpr Bytes longest_string = 128 * kibibyte - 1;
constexpr Bytes largest_list = 2 * mebibyte;
static_assert(largest_sweep == largest_list);

constexpr size_t longest_label = 1024;
constexpr size_t most_limits = 64;
constexpr size_t most_mounts = 64;
constexpr size_t most_readers = 100;
// A job's record holds each of its attempts.
constexpr int most_retries = 10'000;
constexpr size_t most_ranges_awaited_by_a_job = 100'000;

void check_string(std::string_view text, const char* what) {
    if (contains(text, '\0')) fail(Fault::usage, "{} holds a NUL byte; if it is UTF-16 text, save it as UTF-8", what);
    if (std::ssize(text) > longest_string) fail(Fault::too_large, "{} is over the limit of 128K", what);
}

void check_list(const std::vector<RawText>& texts, const char* one, const char* all) {
    Bytes total = 0;
    for (const RawText& text : texts) {
        check_string(text.bytes, one);
        total += std::ssize(text.bytes) + 1;
    }
    if (total > largest_list) fail(Fault::too_large, "{} is over the limit of {}", all, format_size(largest_list));
}

void check_context(const Context& context) {
    check_list(context.environment, "an environment variable", "the environment");
    check_list(context.overrides, "an --env value", "--env");
    check_list(api::variables_for(context.slurm), "the script", "the script, with its arguments,");
    check_list(context.needed_pythons, "a path", "needed_pythons");
    if (context.limits.size() > most_limits) fail(Fault::too_large, "there are over {} resource limits", most_limits);
    Bytes named = 0;
    for (const auto& [name, fingerprint] : context.named_files) named += std::ssize(name) + std::ssize(fingerprint) + 1;
    if (named > 3 * longest_string) fail(Fault::too_large, "named_files is over the limit of 384K");
    for (const RawText& entry : context.overrides) {
        const size_t equals = entry.bytes.find('=');
        if (equals == 0 || equals == std::string::npos)
            fail(Fault::usage, "--env: '{}' is not like NAME=value", entry.bytes);
        if (entry.bytes.substr(0, equals) == mask_variable)
            fail(Fault::usage, "--env: berth sets {} itself; choose cards with --gpus and --devices", mask_variable);
    }
}

Bytes size_of_context(const Context& context) {
    return size_of(context.environment) + size_of(context.overrides) + size_of(api::variables_for(context.slurm));
}

// Rounded down, so that most requests stay alike.
Bytes launch_bytes_of(const api::Submission& submission, const std::vector<std::string_view>& lines) {
    constexpr Bytes step = 16 * kibibyte;
    Bytes size = size_of(submission.command) + size_of_context(submission.context);
    if (!lines.empty()) size += std::ssize(std::ranges::max(lines, {}, &std::string_view::size));
    for (const SweepAxis& axis : submission.sweep)
        size += std::ssize(
            std::ranges::max(axis.values, {}, [](const RawText& value) { return value.bytes.size(); }).bytes);
    return std::min(size / step * step, 4 * largest_list);
}

IdRanges awaited_ids(const std::string& text) {
    IdRanges ids = text.empty() ? IdRanges() : parse_ids(text);
    if (ids.size() > most_ranges_awaited_by_a_job)
        fail(Fault::too_large, "a job can wait for at most {} ranges of ids", most_ranges_awaited_by_a_job);
    return ids;
}

void check_container(const api::Submission& submission) {
    if (submission.image.empty() && !submission.mounts.empty()) fail(Fault::usage, "--mount needs --image");
    if (submission.image.empty()) return;
    check_image(submission.image);
    if (submission.mounts.size() > most_mounts) fail(Fault::too_large, "there are over {} mounts", most_mounts);
    for (const Mount& mount : submission.mounts) check_mount(mount);
    if (submission.context.slurm)
        fail(Fault::usage, "--image goes without sbatch and srun; give srun a --container-image");
}

void check_readers(const Strings& readers) {
    if (readers.size() > most_readers)
        fail(Fault::too_large, "--share is over the limit of {} names; give a @group", most_readers);
    for (const std::string& name : readers) {
        check_label(name);
        if (name.empty() || name == "@" || name == "*")
            fail(Fault::usage, "--share: '{}' is neither a user nor a @group", name);
    }
}

void check_options(const api::Submission& submission) {
    if (submission.lines && (!submission.command.empty() || submission.count || !submission.sweep.empty())) {
        fail(Fault::usage,
             "--stdin takes its commands from the list, so it goes without a command, --count and --sweep");
    }
    const bool needs_command = !submission.lines && (submission.image.empty() || submission.shell);
    if (submission.command.empty() ? needs_command : submission.command.front().bytes.empty()) {
        fail(Fault::usage, "no command was given; put it after --, as in: berth run -- python train.py");
    }
    if (submission.input && submission.retries > 0)
        fail(Fault::usage, "--input goes without --retries, since a second attempt would find its input used up");
    if (submission.now && submission.hold) fail(Fault::usage, "--now and --hold contradict each other");
    if (submission.retries < 0 || submission.max_running < 0)
        fail(Fault::usage, "--retries and --max-running cannot be negative");
    if (!submission.cwd.bytes.starts_with('/')) fail(Fault::usage, "cwd must be an absolute path");
    if (submission.now && !submission.begin.empty()) fail(Fault::usage, "--now and --begin contradict each other");
    if (submission.max_failures.value_or(0) < 0) fail(Fault::usage, "--max-failures cannot be negative");
    for (const auto* label :
         {&submission.name, &submission.via, &submission.host, &submission.commit, &submission.session})
        check_label(*label);
    for (const auto* text : {&submission.output, &submission.on_end, &submission.on_fail, &submission.notify})
        check_string(text->value_or(RawText{}).bytes, "--output, --on-end, --on-fail or --notify");
    check_string(submission.cwd.bytes, "the directory");
    check_arguments(submission.command);
    check_string(submission.setup.bytes, "--setup");
    check_container(submission);
    check_readers(submission.share);
    check_context(submission.context);
    if (submission.snapshot) check_snapshot(*submission.snapshot);
}

}  // namespace

int64_t checked_size_of(const SweepRequest& request) {
    if (request.count.value_or(1) < 1) fail(Fault::usage, "--count must be at least 1");
    Strings keys{"i"};
    std::vector<RawText> all_values;
    for (const SweepAxis& axis : request.sweep) {
        if (contains(keys, axis.key))
            fail(Fault::usage, "--sweep: {{{0}}} is already taken; use another key, or list its values as {0}=1,2,3",
                 axis.key);
        if (axis.values.empty()) fail(Fault::usage, "--sweep: {} has no values", axis.key);
        keys.push_back(axis.key);
        all_values.push_back({axis.key});
        std::ranges::copy(axis.values, std::back_inserter(all_values));
        check_list(all_values, "a --sweep value", "--sweep");
        if (axis.paired && (&axis == request.sweep.data() || (&axis - 1)->values.size() != axis.values.size()))
            fail(Fault::usage, "sweep: {} is paired, so it needs as many values as the key before it", axis.key);
    }
    return scale(request.count.value_or(1), size_of(request.sweep), 1);
}

std::optional<PruneRule> prune_rule_for(const api::PruneRequest& request, int64_t jobs, Strings& warnings) {
    std::optional<PruneRule> rule = request.prune_rule();
    if (!rule || jobs >= pruning_factor) return rule;
    warnings.push_back(fmt::format("--prune has no effect on a batch of fewer than {} jobs", pruning_factor));
    return std::nullopt;
}

void check_snapshot(const Snapshot& snapshot) {
    if (!is_digest(snapshot.digest)) fail(Fault::usage, "snapshot: digest must be a SHA-256 digest, in lower case");
    for (const RawText& top : {snapshot.top, snapshot.real_top}) {
        if (!top.bytes.starts_with('/') || !transfer::is_plain_path(top.bytes.substr(1)))
            fail(Fault::usage, "a snapshot's top must be an absolute path, and cannot be / itself");
    }
    if (!snapshot.start.bytes.empty() && !transfer::is_plain_path(snapshot.start.bytes))
        fail(Fault::usage, "snapshot: start must be a path within it");
}

std::optional<Edition> edition_for(const Batch& batch, Edition code) {
    check_snapshot(code.snapshot);
    check_label(code.commit);
    if (batch.snapshot && batch.snapshot->real_top != code.snapshot.real_top) return std::nullopt;
    const auto snapshot = batch.snapshot ? batch.snapshot : snapshot::starting_in(code.snapshot, batch.cwd.bytes);
    if (!snapshot) return std::nullopt;
    code.snapshot = {code.snapshot.digest, snapshot->top, snapshot->real_top, snapshot->start};
    return code;
}

void check_label(const std::string& label) {
    if (label.size() > longest_label) fail(Fault::too_large, "a name is over the limit of {} bytes", longest_label);
}

void check_arguments(const std::vector<RawText>& arguments) {
    check_list(arguments, "an argument", "the command");
}

std::vector<RawText> texts_to_fill(const Batch& batch, std::vector<RawText> overrides) {
    for (const auto& more : {batch.command, batch.appended, {{batch.name}, batch.output}})
        overrides.insert(overrides.end(), more.begin(), more.end());
    return overrides;
}

void check_filled_sizes(const std::vector<RawText>& texts, const std::vector<SweepAxis>& sweep) {
    std::map<std::string, Bytes, std::less<>> longest;
    for (const SweepAxis& axis : sweep) {
        for (const RawText& value : axis.values)
            longest[axis.key] = std::max(longest[axis.key], std::ssize(value.bytes));
    }
    Bytes total = 0;
    for (const RawText& text : texts) {
        Bytes size = std::ssize(text.bytes);
        for (const auto& between_braces : split(text.bytes, "{}")) {
            if (const auto value = longest.find(between_braces); value != longest.end()) size += value->second;
        }
        total += size;
        if (size > longest_string || total > 2 * largest_list) {
            fail(Fault::too_large,
                 "with its --sweep values filled in, the command is over the limit of 128K for an argument or 2M in "
                 "all");
        }
    }
}

Draft draft_batch(const api::Submission& submission, JobId first_id, std::optional<IdRange> parents) {
    check_options(submission);
    Draft draft;
    if (submission.lines) draft.lines = lines_of_job_list(submission.lines->bytes);
    for (const std::string_view line : draft.lines) check_string(line, "a line of the job list");
    const int64_t size = parents            ? parents->size()
                         : submission.lines ? std::ssize(draft.lines)
                                            : checked_size_of(submission);
    if (size > largest_batch)
        fail(Fault::too_large, "the batch is over the limit of {} jobs; submit it in parts", largest_batch);
    if (size > 1 && submission.context.terminal) fail(Fault::usage, "--pty runs one job, not a batch");
    if (size > 1 && submission.input) fail(Fault::usage, "--input feeds one job, not a batch");
    Batch& batch = draft.batch;
    static_cast<JobSpec&>(batch) = submission;
    batch.ids = {first_id, first_id + size - 1};
    batch.shell = submission.shell || submission.lines;
    batch.templated = parents || submission.count || submission.lines || !submission.sweep.empty();
    batch.sweep = submission.sweep;
    batch.retries = std::min(submission.retries, most_retries);
    batch.after = awaited_ids(submission.after);
    Strings awaited_ends = split(submission.after_any, ",");
    for (const std::string& group : submission.after_failure) {
        if (batch.after_failure.emplace_back(awaited_ids(awaited_ends.emplace_back(group))).empty())
            fail(Fault::usage, "--after-failure names no job");
    }
    batch.after_any = awaited_ids(join(awaited_ends, ","));
    batch.after_start = awaited_ids(submission.after_start);
    batch.service = parse_service(submission.ready, submission.linger);
    if (const IdRanges needed = awaited_ids(submission.needs); !needed.empty()) {
        if (count_ids(needed) > 1) fail(Fault::usage, "--needs takes one service, and not {}", name_jobs(needed));
        batch.needs = needed.front().first;
    }
    batch.submit_host = submission.host;
    if (parents) batch.first_parent = parents->first;
    note_use_of_parents(batch, keys_used_by(submission));
    for (const std::string_view line : batch.after.empty() ? std::span<std::string_view>() : draft.lines)
        note_use_of_parents(batch, keys_in(line));
    batch.prune = prune_rule_for(submission, size, draft.warnings);
    batch.request = {.needs_terminal = submission.context.terminal.has_value(),
                     .needs_input = submission.input,
                     .launch_bytes = launch_bytes_of(submission, draft.lines)};
    batch.is_attended = submission.attends;
    batch.request.no_requeue = submission.no_requeue;
    batch.request.is_service = batch.service.has_value();
    const Context given{.overrides = submission.context.overrides, .slurm = submission.context.slurm};
    if (given != Context()) batch.overrides_digest = sha256_hex(to_compact_json(given)).substr(0, 16);
    batch.size = record_size(batch) + size_of_context(submission.context) +
                 (submission.lines ? std::ssize(submission.lines->bytes) : 0);
    if (submission.retries > most_retries)
        draft.warnings.push_back(fmt::format("--retries is cut to its limit of {}", most_retries));
    std::ranges::move(slips_in(submission, draft.batch, draft.lines), std::back_inserter(draft.warnings));
    check_sweep_values(draft.batch);
    return draft;
}

}  // namespace berth::core
