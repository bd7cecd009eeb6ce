#include "client/render/result_groups.h"

#include <cmath>
#include <numeric>
#include <set>

#include "base/json_mapping.h"

namespace berth::cli {

struct SummaryView {
    RawJson mean;
    RawJson std;
};
BOOST_DESCRIBE_STRUCT(SummaryView, (), (mean, std))

struct GroupView {
    std::map<std::string, std::string> sweep;
    int64_t count = 0;
    int64_t of = 0;
    std::map<std::string, SummaryView> results;
    std::string ids;
};
BOOST_DESCRIBE_STRUCT(GroupView, (), (sweep, count, of, results, ids))

namespace {

using Field = ResultsSheet::Field;

std::string text_of_figure(double figure) {
    if (std::isfinite(figure)) return fmt::format("{}", figure);
    return std::string(special_numbers.at(std::isnan(figure) ? 0 : figure > 0 ? 1 : 2));
}

RawJson json_of_figure(std::optional<double> figure) {
    if (!figure) return {};
    return {std::isfinite(*figure) ? text_of_figure(*figure) : '"' + text_of_figure(*figure) + '"'};
}

// 0.001 and 1e-3 are one value. Long whole numbers, as seeds are, stay apart.
std::string canonical_value(const std::string& text) {
    const auto number = to_number(text);
    return number && std::abs(*number) < 1e15 ? fmt::format("{}", *number) : text;
}

std::string ids_of_jobs(const std::vector<const ResultsSheet::Row*>& jobs) {
    std::vector<JobId> ids;
    for (const ResultsSheet::Row* job : jobs) ids.push_back(job->id);
    return format_ids(ranges_of(ids));
}

}  // namespace

ResultGroups::ResultGroups(const ResultsSheet& sheet, const Strings& headings) : sheet_(sheet) {
    for (const std::string& heading : headings) {
        const Field* field = sheet.field_named("--group-by", heading);
        if (field == nullptr) fail(Fault::usage, "--group-by: these jobs have no sweep key '{}'", heading);
        if (!contains(keys_, field)) keys_.push_back(field);
    }
    std::map<Strings, size_t> places;
    for (const ResultsSheet::Row& row : sheet.rows()) {
        Strings values;
        Strings kind{row.variant};
        for (const Field* key : keys_) kind.push_back(canonical_value(values.emplace_back(row[*key])));
        const auto [place, is_new] = places.try_emplace(std::move(kind), groups_.size());
        (is_new ? groups_.emplace_back(Group{std::move(values)}) : groups_[place->second]).jobs.push_back(&row);
    }
    std::ranges::for_each(groups_, summarise);
}

void ResultGroups::summarise(Group& group) {
    std::map<std::string, std::vector<double>> numbers;
    for (const ResultsSheet::Row* job : group.jobs) {
        if (job->state != JobState::succeeded) continue;
        ++group.succeeded;
        for (const auto& [key, text] : job->values) {
            if (const auto number = to_number(text)) numbers[key].push_back(*number);
        }
    }
    for (const auto& [key, values] : numbers) {
        const auto count = static_cast<double>(values.size());
        // Equal values then have exactly that mean.
        const bool are_equal = std::ranges::count(values, values.front()) == std::ssize(values);
        Summary& summary =
            group.summaries[key] = {are_equal ? values.front() : std::reduce(values.begin(), values.end()) / count};
        double squares = 0;
        for (const double value : values) squares += (value - summary.mean) * (value - summary.mean);
        if (values.size() > 1) summary.deviation = std::sqrt(squares / (count - 1));
    }
}

bool ResultGroups::sort_by(const std::string& heading, bool descending) {
    const Field* field = sheet_.field_named("--sort", heading);
    if (field == nullptr || groups_.empty()) return false;
    const auto place = static_cast<size_t>(std::ranges::find(keys_, field) - keys_.begin());
    if (place == keys_.size() && field->source != ResultsSheet::Source::results)
        fail(Fault::usage, "--sort: groups have no one {}; sort by a result, or by a key of --group-by",
             field->heading);
    const auto key_of = [&](const Group& group) {
        if (place < keys_.size()) return SortKey::of(group.values[place]);
        const auto summary = group.summaries.find(field->key);
        if (summary == group.summaries.end()) return SortKey{};
        return std::isfinite(summary->second.mean) ? SortKey{SortKey::number, summary->second.mean}
                                                   : SortKey{SortKey::not_finite};
    };
    std::ranges::stable_sort(groups_, [&](const Group& one, const Group& other) {
        return key_of(one).is_before(key_of(other), descending);
    });
    return key_of(groups_.front()).has_value();
}

void ResultGroups::keep_first(size_t rows) {
    groups_.resize(std::min(rows, groups_.size()));
}

std::vector<JobId> ResultGroups::ids() const {
    std::vector<JobId> ids;
    for (const Group& group : groups_) {
        for (const ResultsSheet::Row* job : group.jobs) ids.push_back(job->id);
    }
    return ids;
}

std::vector<const Field*> ResultGroups::summarised_fields() const {
    std::set<std::string> keys;
    for (const Group& group : groups_) {
        for (const auto& [key, summary] : group.summaries) keys.insert(key);
    }
    for (const Field* key : keys_) {
        if (key->source == ResultsSheet::Source::results) keys.erase(key->key);
    }
    std::vector<const Field*> fields;
    for (const Field& field : sheet_.fields()) {
        if (field.source == ResultsSheet::Source::results && keys.contains(field.key)) fields.push_back(&field);
    }
    return fields;
}

std::string ResultGroups::json() const {
    std::set<std::string> shown;
    for (const Field* field : summarised_fields()) shown.insert(field->key);
    std::vector<GroupView> views;
    for (const Group& group : groups_) {
        GroupView& view =
            views.emplace_back(GroupView{{}, group.succeeded, std::ssize(group.jobs), {}, ids_of_jobs(group.jobs)});
        for (size_t i = 0; i < keys_.size(); ++i) view.sweep[keys_[i]->heading] = group.values[i];
        for (const auto& [key, summary] : group.summaries) {
            if (shown.contains(key))
                view.results[key] = {json_of_figure(summary.mean), json_of_figure(summary.deviation)};
        }
    }
    return to_json(views);
}

void ResultGroups::print(Format format) const {
    if (format == Format::json) return berth::print(json() + '\n');
    const bool is_table = format == Format::table;
    Strings headings;
    for (const Field* key : keys_) headings.push_back(key->heading);
    for (const std::string& heading : is_table ? Strings{"succeeded"} : Strings{"count", "of"})
        headings.push_back(heading);
    std::map<std::string, size_t> columns;
    for (const Field* field : summarised_fields()) {
        columns[field->key] = headings.size();
        headings.push_back(field->heading + (is_table ? "" : ".mean"));
        if (!is_table) headings.push_back(field->heading + ".std");
    }
    headings.emplace_back("ids");
    const auto in_format = [&](const std::string& text) {
        return is_table ? for_a_table(text) : format == Format::records ? for_a_record(text) : text;
    };
    std::vector<SheetRow> rows;
    for (const Group& group : groups_) {
        SheetRow& row = rows.emplace_back();
        for (size_t i = 0; i < keys_.size(); ++i) row[i] = in_format(group.values[i]);
        row[keys_.size()] =
            std::to_string(group.succeeded) + (is_table ? fmt::format(" of {}", group.jobs.size()) : "");
        if (!is_table) row[keys_.size() + 1] = std::to_string(group.jobs.size());
        for (const auto& [key, summary] : group.summaries) {
            if (!columns.contains(key)) continue;
            const auto& [mean, deviation] = summary;
            const bool has_spread = is_table && deviation > 0 && std::isfinite(mean);
            row[columns[key]] =
                !is_table ? text_of_figure(mean)
                          : for_a_table(text_of_figure(mean)) +
                                (has_spread ? fmt::format(" {} {:.2g}", uses_unicode() ? "±" : "+-", *deviation) : "");
            if (!is_table && deviation) row[columns[key] + 1] = text_of_figure(*deviation);
        }
        const std::string ids = ids_of_jobs(group.jobs);
        // A spreadsheet would take 3-5 for a date.
        row[headings.size() - 1] = is_table ? for_a_table(ids) : format == Format::csv ? "jobs " + ids : to_json(ids);
    }
    if (is_table) return print_sheet_table(headings, rows);
    if (format == Format::records) return print_records(headings, rows);
    print_csv_header(headings, rows);
    print_csv_rows(headings.size(), rows);
}

}  // namespace berth::cli
