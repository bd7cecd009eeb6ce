#include "server/core/jobs/submit/command_checks.h"

#include "base/shell_syntax.h"
#include "model/card_mask.h"

namespace berth::core {
namespace {

bool is_assignment(std::string_view word) {
    const size_t end = word.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    return end > 0 && end != std::string_view::npos && (word[end] == '=' || word.substr(end).starts_with("+="));
}

// True for a command that changes only its own shell. With no argument, it says whether there could be one that does.
bool sets_up_shell(std::string_view program, std::optional<std::string_view> argument = {}) {
    constexpr std::array builtins{"cd",    "pushd", "popd",    "export",  "unset",    "set",   "shopt",
                                  "alias", "umask", "declare", "typeset", "readonly", "ulimit"};
    if (contains(builtins, program) || program == "deactivate" || program == "workon") return true;
    if (program == "module")
        return !argument || contains(std::array{"load", "add", "unload", "purge", "use"}, *argument);
    if (contains(std::array{"conda", "mamba", "micromamba"}, program))
        return !argument || argument == "activate" || argument == "deactivate";
    // Any other script that is read in may do real work.
    const auto is_named = [&](const char* end) { return argument->ends_with(end); };
    return (program == "source" || program == ".") &&
           (!argument ||
            std::ranges::any_of(std::array{"activate", "env", "env.sh", "rc", "profile", "conda.sh"}, is_named));
}

bool matters_only_to_later_lines(std::string_view line) {
    // A list may have millions of lines, and most are settled by their first word.
    const std::string_view first = line.substr(0, line.find_first_of(" \t;&|"));
    if (!is_assignment(first) && !sets_up_shell(first)) return false;
    return std::ranges::all_of(commands_of_line(line), [](const Strings& words) {
        const auto program = std::ranges::find_if_not(words, is_assignment);
        return program == words.end() || sets_up_shell(*program, program + 1 == words.end() ? "" : program[1]);
    });
}

bool chooses_cards(std::string_view text) {
    static const std::string assignment = std::string(mask_variable) + '=';
    const size_t place = text.find(assignment);
    if (place == std::string_view::npos) return false;
    const size_t value = text.find_first_not_of("'\"", place + assignment.size());
    return value != std::string_view::npos && (std::isdigit(static_cast<unsigned char>(text[value])) != 0 ||
                                               (text[value] == '{' && text[value - 1] != '$'));
}

void warn_of_sweep(const SweepAxis& axis, bool is_one_of_a_row, const std::set<std::string>& keys, Strings& warnings) {
    if (!keys.contains(axis.key))
        warnings.push_back(fmt::format("the command has no {{{}}}, so that {}", axis.key,
                                       is_one_of_a_row ? "is only a label" : "--sweep only repeats it"));
    const std::string& value = axis.values.front().bytes;
    const Strings ends = split(value, "-.{}");
    const bool is_range = value.find("..") != std::string::npos || contains(value, '-');
    if (axis.values.size() == 1 && is_range && ends.size() == 2 && to_integer(ends[0]) && to_integer(ends[1]) &&
        value[0] != '-') {
        warnings.push_back(fmt::format("--sweep: {} has the one value {}; for a range, write {}=$(seq -s, {} {})",
                                       axis.key, value, axis.key, ends[0], ends[1]));
    }
    if (std::ranges::any_of(axis.values, [](const RawText& each) { return each.bytes.starts_with("~/"); }))
        warnings.push_back(fmt::format("--sweep: the ~ in a value of {} stays as it is; write $HOME", axis.key));
}

// The shell has no variable for a sweep's key, unless the line assigns it.
bool expands_unset_variable(std::string_view line, const std::string& name) {
    const size_t place = line.find("${" + name + '}');
    return place != std::string_view::npos && quoting_in(line)[place] != Quoting::single_quotes &&
           line.substr(0, place).find(name + '=') == std::string_view::npos;
}

// Other braces are the program's, so only a near miss is worth a word.
void warn_of_key(const std::string& key, const Batch& batch, Strings& warnings) {
    if (std::ranges::count(batch.sweep, key, &SweepAxis::key) > 0) return;
    if (key == "id") {
        warnings.emplace_back("{id} is filled only in --output; in a command, a job has its id as $BERTH_JOB_ID");
    } else if (key == parent_dir_key && !batch.uses_parent_dir) {
        warnings.emplace_back(
            "{parent_dir} is replaced only with --after-each, or --after one job; for several there is {parent_dirs}");
    } else if (key == service_key && !batch.needs) {
        warnings.emplace_back("{service} is replaced only with --needs");
    } else if (key == parent_dirs_key && !batch.uses_parent_dirs) {
        warnings.emplace_back("{parent_dirs} is replaced only with --after");
    } else if (batch.first_parent && lower(key).starts_with("parent") &&
               !contains(Strings{"parent", parent_dir_key, parent_dirs_key}, key)) {
        warnings.push_back(fmt::format("{{{}}} stays as it is; berth fills {{parent}} and {{parent_dir}}", key));
    }
}

}  // namespace

// Blank lines and comments are passed over, as are a byte order mark and the CR of a Windows line end.
std::vector<std::string_view> lines_of_job_list(std::string_view text) {
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    const char separator = contains(text, '\n') ? '\n' : '\r';
    std::vector<std::string_view> lines;
    for (int64_t number = 1; !text.empty() && std::ssize(lines) <= largest_batch; ++number) {
        const size_t end = std::min(text.find(separator), text.size());
        const std::string_view line = trim(text.substr(0, end));
        text.remove_prefix(std::min(end + 1, text.size()));
        if (line.empty() || line.starts_with('#')) continue;
        if (line.ends_with('\\') && !line.ends_with("\\\\")) {
            fail(Fault::usage,
                 "line {} of the job list ends in a backslash, but each line is a job of its own: {:.200}", number,
                 line);
        }
        if (matters_only_to_later_lines(line)) {
            fail(Fault::usage,
                 "line {} of the job list would not reach the others, since each is a job with a shell of its own: "
                 "{:.200}; do that before you submit, or join it to each command with &&",
                 number, line);
        }
        lines.push_back(line);
    }
    if (lines.empty()) fail(Fault::usage, "the job list is empty; give one shell command a line");
    return lines;
}

void check_sweep_values(const Batch& batch) {
    if (batch.sweep.empty() || batch.has_old_shell_rules) return;
    const auto keys = keys_taken_as_code(batch.shell ? shell_command(batch.command) : batch.command);
    for (const SweepAxis& axis : batch.sweep) {
        const auto value = std::ranges::find_if_not(axis.values, is_harmless, &RawText::bytes);
        if (!keys.contains(axis.key) || value == axis.values.end()) continue;
        fail(Fault::usage,
             "the value '{0:.200}' has shell characters, and could be run as code where {{{1}}} stands: in backticks, "
             "arithmetic, a here-document or the line of another shell; pass it as --env 'NAME={{{1}}}' instead",
             value->bytes, axis.key);
    }
}

std::set<std::string> keys_used_by(const std::vector<RawText>& texts) {
    std::set<std::string> keys;
    for (const RawText& text : texts) keys.merge(keys_in(text.bytes));
    return keys;
}

std::set<std::string> keys_used_by(const api::Submission& submission) {
    std::set<std::string> keys = keys_used_by(submission.command);
    keys.merge(keys_used_by(submission.context.overrides));
    return keys;
}

void note_use_of_parents(Batch& batch, const std::set<std::string>& keys) {
    // A launch lists them all.
    constexpr int64_t most_parent_dirs = 10'000;
    const auto is_used = [&](const char* key) {
        return keys.contains(key) && std::ranges::count(batch.sweep, key, &SweepAxis::key) == 0;
    };
    if (is_used(parent_dir_key) && batch.parent_of(batch.id())) batch.uses_parent_dir = true;
    if (is_used(parent_dirs_key) && !batch.after.empty()) batch.uses_parent_dirs = true;
    if (batch.uses_parent_dirs && count_ids(batch.after) > most_parent_dirs)
        fail(Fault::too_large, "{{parent_dirs}} is over the limit of {} jobs; gather them in parts", most_parent_dirs);
}

Strings slips_in(const api::Submission& submission, const Batch& batch, const std::vector<std::string_view>& lines) {
    Strings warnings;
    std::set<std::string> keys = keys_used_by(submission);
    if (!batch.first_parent) {
        for (const SweepAxis& axis : batch.sweep)
            warn_of_sweep(axis, axis.paired || (&axis != &batch.sweep.back() && (&axis + 1)->paired), keys, warnings);
    }
    for (const SweepAxis& axis : batch.sweep) {
        if (batch.shell && expands_unset_variable(shell_command(batch.command).back().bytes, axis.key))
            warnings.push_back(
                fmt::format("${{{0}}} is the shell's variable; write {{{0}}} for the sweep's value", axis.key));
    }
    const auto names_id = [](std::string_view line) {
        return line.find("{id}") != std::string_view::npos && keys_in(line).contains("id");
    };
    if (std::ranges::any_of(lines, names_id)) keys.emplace("id");
    for (const std::string& key : keys) warn_of_key(key, batch, warnings);
    if (std::ranges::any_of(lines, chooses_cards) || std::ranges::any_of(batch.command, chooses_cards, &RawText::bytes))
        warnings.push_back(
            fmt::format("a command sets {}, so it uses that card whichever it is given; leave that out, and choose "
                        "with --gpus and --devices",
                        mask_variable));
    return warnings;
}

}  // namespace berth::core
