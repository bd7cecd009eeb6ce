#include "model/batch.h"

#include <boost/algorithm/string/replace.hpp>
#include <cctype>
#include <ranges>

namespace berth {
namespace {

std::optional<std::string> placeholder_value(std::string_view key, const std::vector<SweepAxis>& sweep, int64_t index) {
    if (key == "i") return std::to_string(index);
    for (const SweepAxis& axis : std::views::reverse(sweep)) {
        const auto count = std::ssize(axis.values);
        if (axis.key == key) return axis.values[static_cast<size_t>(index % count)].bytes;
        if (!axis.paired) index /= count;
    }
    return std::nullopt;
}

// Where the brackets do not pair up, every comma splits.
Strings split_outside_brackets(std::string_view text, bool minds_brackets = true) {
    Strings values(1);
    int depth = 0;
    for (const char letter : text) {
        depth += contains(std::string_view("[({"), letter) ? 1 : contains(std::string_view("])}"), letter) ? -1 : 0;
        if (depth < 0 && minds_brackets) break;
        const bool splits = letter == ',' && (depth == 0 || !minds_brackets);
        splits ? void(values.emplace_back()) : values.back().push_back(letter);
    }
    if (depth != 0 && minds_brackets) return split_outside_brackets(text, false);
    for (std::string& value : values) value = trim(value);
    return values;
}

}  // namespace

int threads_for(Millicpus cpus) {
    return static_cast<int>(std::clamp<Millicpus>((cpus + 999) / 1000, 1, INT32_MAX));
}

int64_t size_of(const std::vector<SweepAxis>& sweep) {
    int64_t size = 1;
    for (const SweepAxis& axis : sweep) size = scale(size, axis.paired ? 1 : std::ssize(axis.values), 1);
    return size;
}

JobValues values_for(const Batch& batch, const IdRanges& jobs) {
    int64_t in_sweep = std::ssize(batch.indices);
    for (const SweepAxis& axis : batch.sweep) in_sweep += std::ssize(axis.values);
    if (jobs.size() == 1 && in_sweep <= 100 + count_ids(jobs) * (1 + std::ssize(batch.sweep)))
        return {batch.sweep, batch.place_of(jobs.front().first), batch.indices};
    return values_for(batch, jobs, {});
}

JobValues values_for(const Batch& batch, const IdRanges& jobs, const std::vector<SweepAxis>& sweep) {
    JobValues values;
    for (const SweepAxis& axis : batch.sweep) {
        if (std::ranges::count(sweep, axis.key, &SweepAxis::key) == 0)
            values.sweep.push_back({axis.key, {}, !values.sweep.empty()});
    }
    for (const IdRange ids : jobs) {
        for (JobId job = ids.first; job <= ids.last; ++job) {
            values.indices.insert(values.indices.end(), static_cast<size_t>(size_of(sweep)), batch.index_of(job));
            for (SweepAxis& axis : values.sweep)
                axis.values.push_back({placeholder_value(axis.key, batch.sweep, batch.place_of(job)).value()});
        }
    }
    values.sweep.insert(values.sweep.end(), sweep.begin(), sweep.end());
    return values;
}

std::optional<JobId> Batch::parent_of(JobId job) const {
    if (first_parent) return parents_of(IdRange::only(job)).first;
    return count_ids(after) == 1 ? std::optional(after.front().first) : std::nullopt;
}

std::optional<JobId> Batch::origin_of(JobId job) const {
    if (!origins) return std::nullopt;
    int64_t place = (job - id()) / origins->heirs_of_each;
    for (const IdRange range : origins->jobs) {
        if (place < range.size()) return range.first + place;
        place -= range.size();
    }
    return std::nullopt;
}

Strings Batch::snapshot_digests() const {
    Strings digests;
    if (snapshot) digests.push_back(snapshot->digest);
    for (const Edition& later : later_editions) digests.push_back(later.snapshot.digest);
    return digests;
}

Edition Batch::edition(int number) const {
    return number == 0 ? Edition{snapshot.value(), commit} : later_editions.at(static_cast<size_t>(number - 1));
}

std::string fill_template(std::string_view text, const std::vector<SweepAxis>& sweep, int64_t index) {
    return Placeholders{[&](std::string_view key) { return placeholder_value(key, sweep, index); }}.fill_text(text);
}

Placeholders placeholders_of(const Batch& batch, JobId job) {
    const auto value_of = [&batch, job](std::string_view key) -> std::optional<std::string> {
        if (!batch.templated) return std::nullopt;
        if (key == "parent" && batch.first_parent) return std::to_string(batch.parents_of(IdRange::only(job)).first);
        return key == "i" ? std::to_string(batch.index_of(job))
                          : placeholder_value(key, batch.sweep, batch.place_of(job));
    };
    return {value_of, batch.has_old_shell_rules};
}

std::string fill_for_job(std::string_view text, const Batch& batch, JobId job) {
    return batch.templated ? placeholders_of(batch, job).fill_text(text) : std::string(text);
}

std::string output_of(const Batch& batch, JobId job) {
    const std::string with_id = boost::replace_all_copy(batch.output.bytes, "{id}", std::to_string(job));
    return batch.templated ? fill_for_job(with_id, batch, job) : fill_template(with_id, {}, 0);
}

bool gives_each_job_a_file(const Batch& batch) {
    const auto has = [&](const std::string& key) {
        return batch.output.bytes.find('{' + key + '}') != std::string::npos;
    };
    const bool has_each_key = std::ranges::all_of(batch.sweep, has, &SweepAxis::key);
    return has("id") || has("i") || (batch.first_parent && has("parent")) || batch.submission_ids().size() == 1 ||
           (has_each_key && size_of(batch.sweep) >= batch.ids.size() && !batch.submission);
}

std::map<std::string, std::string> sweep_of(const Batch& batch, JobId job) {
    std::map<std::string, std::string> values;
    for (const SweepAxis& axis : batch.sweep)
        values[axis.key] = placeholder_value(axis.key, batch.sweep, batch.place_of(job)).value();
    return values;
}

std::string kind_of(const Batch& batch) {
    std::string text = batch.request.user + '\0' + batch.cwd.bytes + batch.overrides_digest + batch.image;
    for (const RawText& word : batch.command) text += '\0' + word.bytes;
    for (const RawText& word : batch.appended) text += '\0' + word.bytes;
    for (const SweepAxis& axis : batch.sweep) {
        for (const RawText& value : axis.values) text += '\0' + value.bytes;
    }
    if (batch.has_lines()) text += std::to_string(batch.id());
    return fmt::format("{:x}", std::hash<std::string>()(text));
}

Bytes size_of(const std::vector<RawText>& texts) {
    Bytes size = 0;
    for (const RawText& text : texts) size += std::ssize(text.bytes) + Bytes{sizeof text};
    return size;
}

int64_t Batch::count_awaited_ranges() const {
    int64_t count = std::ssize(after) + std::ssize(after_any) + std::ssize(after_start);
    for (const IdRanges& group : after_failure) count += std::ssize(group);
    return count;
}

Bytes record_size(const Batch& batch) {
    Bytes size = size_of(batch.command) + std::ssize(batch.cwd.bytes) + std::ssize(batch.name);
    size += size_of(batch.appended) + size_of({batch.output, batch.on_end, batch.on_fail});
    size += std::ssize(batch.image) + std::ssize(batch.setup.bytes);
    for (const Mount& mount : batch.mounts) size += size_of({mount.source, mount.target});
    for (const SweepAxis& axis : batch.sweep) size += size_of(axis.values);
    return size + batch.count_awaited_ranges() * Bytes{sizeof(IdRange)};
}

std::vector<RawText> shell_command(const std::vector<RawText>& words) {
    Strings line;
    for (const RawText& word : words) line.push_back(word.bytes);
    return {{"/bin/sh"}, {"-c"}, {join(line, " ")}};
}

RawText line_to_run(const Batch& batch, const RawText& line) {
    return {(batch.has_old_shell_rules ? "shopt -s xpg_echo expand_aliases 2>/dev/null; " : "") + line.bytes};
}

std::string title_of(const std::string& name, const std::vector<RawText>& argv) {
    if (!name.empty()) return name;
    if (argv.empty()) return "(the image's command)";
    if (argv == shell_command({argv.back()})) return argv.back().bytes;
    Strings words;
    for (const RawText& word : argv) {
        const bool is_ambiguous = word.bytes.empty() || word.bytes.find_first_of(" \t\n'\"") != std::string::npos;
        words.push_back(is_ambiguous ? shell_quote(word.bytes) : word.bytes);
    }
    return join(words, " ");
}

bool is_sweep_key(std::string_view text) {
    const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-'; };
    return !text.empty() && std::ranges::all_of(text, fits);
}

SweepAxis parse_sweep(std::string_view text) {
    const size_t equals = text.find('=');
    SweepAxis axis{.key = std::string(trim(text.substr(0, equals)))};
    if (equals != std::string_view::npos && text.ends_with('\0')) {
        for (size_t at = equals + 1; at < text.size(); at += axis.values.back().bytes.size() + 1)
            axis.values.push_back({std::string(text.substr(at, text.find('\0', at) - at))});
    } else if (equals != std::string_view::npos) {
        for (auto& value : split_outside_brackets(text.substr(equals + 1))) axis.values.push_back({std::move(value)});
    }
    // Only empty values most likely come from variables that are not set.
    const bool has_a_value =
        std::ranges::any_of(axis.values, [](const RawText& value) { return !value.bytes.empty(); });
    if (!is_sweep_key(axis.key) || !has_a_value) {
        fail(Fault::usage, "'{}' is not a sweep; write it like lr=0.1,0.01", text);
    }
    return axis;
}

}  // namespace berth
