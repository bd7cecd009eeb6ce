#include "client/render/results_sheet.h"

#include <fnmatch.h>

#include <cmath>
#include <set>

#include "base/json_mapping.h"

namespace berth::cli {

namespace {

// The server answers nobody else while it makes a page.
constexpr int rows_in_a_page = 250;

std::string hint_at_columns(const std::string& wanted, const std::vector<ResultsSheet::Field>& fields) {
    Strings headings;
    for (const ResultsSheet::Field& field : fields) headings.push_back(field.heading);
    const std::string hint = suggestion(wanted, headings);
    headings.resize(std::min<size_t>(20, headings.size()));
    return hint.empty() ? "; there are " + join(headings, ", ") : hint;
}

}  // namespace

SortKey SortKey::of(const std::string& value) {
    if (value.empty()) return {missing};
    if (const auto amount = to_number(value))
        return std::isfinite(*amount) ? SortKey{number, *amount} : SortKey{not_finite};
    return {text, 0, value};
}

bool SortKey::is_before(const SortKey& other, bool descending) const {
    if (has_failed != other.has_failed || kind != other.kind)
        return std::tie(has_failed, kind) < std::tie(other.has_failed, other.kind);
    const auto order = std::tie(amount, words) <=> std::tie(other.amount, other.words);
    return descending ? std::is_gt(order) : std::is_lt(order);
}

std::map<std::string, std::string> values_by_key(const std::string& results) {
    std::map<std::string, std::string> values;
    for (ResultValue& value : values_of_results(results)) values[std::move(value.key)] = std::move(value.text);
    return values;
}

std::string ResultsSheet::Row::operator[](const Field& field) const {
    if (field.source == Source::id) return std::to_string(id);
    if (field.source == Source::state) return code_of(state);
    const auto& among = field.source == Source::sweep ? sweep : values;
    const auto found = among.find(field.key);
    return found == among.end() ? "" : found->second;
}

ResultsSheet::ResultsSheet(Client& client, const IdRanges& ids, const std::optional<std::string>& best,
                           bool is_greatest)
    : all_{{Source::id, "", "id"}, {Source::state, "", "state"}} {
    net::Fields query{{"ids", format_ids(ids)}, {"limit", std::to_string(rows_in_a_page)}};
    if (best) query.insert({{"best", *best}, {"desc", is_greatest ? "true" : "false"}});
    std::set<std::string> taken{"id", "state"};
    std::set<std::string> sweep_keys;
    std::set<std::string> result_keys;
    std::vector<Field> of_results;  // They are in the order in which the jobs wrote them.
    client.each_page("/v1/results", query, [&](const std::string& page) {
        for (api::JobResults& job : from_json<std::vector<api::JobResults>>(page)) {
            if (!job.results)
                fail(Fault::forbidden, "job {} belongs to {}; its results are as private as its log", job.id,
                     client.get<api::JobView>(job_path(job.id), {{"estimates", "false"}}).user);
            Row& row = rows_.emplace_back(Row{std::move(job)});
            for (const auto& [key, value] : row.sweep) {
                if (sweep_keys.insert(key).second)
                    all_.push_back({Source::sweep, key, taken.contains(key) ? "sweep." + key : key});
            }
            for (ResultValue& value : values_of_results(row.results.value().text)) {
                if (result_keys.insert(value.key).second) of_results.push_back({Source::results, value.key});
                row.values[std::move(value.key)] = std::move(value.text);
            }
        }
    });
    taken.merge(sweep_keys);
    for (Field& field : of_results) {
        field.heading = taken.contains(field.key) ? "results." + field.key : field.key;
        all_.push_back(std::move(field));
    }
    show(all_);
}

void ResultsSheet::show(std::vector<Field> fields) {
    shown_.clear();
    columns_.clear();
    for (Field& field : fields) {
        if (columns_.try_emplace({field.source, field.key}, shown_.size()).second) shown_.push_back(std::move(field));
    }
}

const ResultsSheet::Field* ResultsSheet::field_named(const char* flag, const std::string& heading) const {
    auto found = std::ranges::find(all_, heading, &Field::heading);
    if (found == all_.end())
        found =
            std::ranges::find_if(all_, [&](const Field& each) { return equal_ignoring_case(each.heading, heading); });
    if (found != all_.end()) return &*found;
    if (!has_results()) return nullptr;
    fail(Fault::usage, "{}: there is no column '{}'{}", flag, heading, hint_at_columns(heading, all_));
}

bool ResultsSheet::sort_by(const std::string& heading, bool descending) {
    const Field* field = field_named("--sort", heading);
    if (field == nullptr || rows_.empty()) return false;
    std::map<JobId, SortKey> keys;
    for (const Row& row : rows_) (keys[row.id] = SortKey::of(row[*field])).has_failed = row.state == JobState::failed;
    std::ranges::stable_sort(rows_, [&](const Row& one, const Row& other) {
        return keys.at(one.id).is_before(keys.at(other.id), descending);
    });
    return keys.at(rows_.front().id).has_value();
}

void ResultsSheet::keep_first(size_t rows) {
    rows_.resize(std::min(rows, rows_.size()));
}

void ResultsSheet::keep_columns(const Strings& patterns) {
    std::vector<Field> kept{all_.front()};
    for (const std::string& pattern : patterns) {
        const size_t before = kept.size();
        std::ranges::copy_if(all_, std::back_inserter(kept), [&](const Field& field) {
            return field.heading == pattern || fnmatch(pattern.c_str(), field.heading.c_str(), FNM_CASEFOLD) == 0;
        });
        if (kept.size() == before) field_named("--columns", pattern);
    }
    show(std::move(kept));
}

SheetRow ResultsSheet::cells_of(const Row& row, Format format, size_t first_column) const {
    const bool is_table = format == Format::table;
    SheetRow cells;
    const auto add = [&](Source source, const std::string& key, Cell cell) {
        if (const auto column = columns_.find({source, key}); column != columns_.end())
            cells[column->second + (source == Source::id ? 0 : first_column)] = std::move(cell);
    };
    add(Source::id, "", std::to_string(row.id));
    if (format == Format::records) {
        add(Source::state, "", '"' + code_of(row.state) + '"');
        for (const auto& [key, value] : row.sweep) add(Source::sweep, key, for_a_record(value));
        for (ResultValue& value : values_of_results(row.results.value().text)) {
            add(Source::results, value.key,
                !value.is_string || names_no_finite_number(value.text) ? std::move(value.text) : to_json(value.text));
        }
        return cells;
    }
    const bool is_pruned = is_table && row.end_reason == EndReason::pruned;
    add(Source::state, "", {is_pruned ? "pruned" : code_of(row.state), colour_of(row.state)});
    for (const auto& [key, value] : row.sweep)
        add(Source::sweep, key, is_table && !to_number(value) ? for_a_table(value) : value);
    for (const auto& [key, value] : row.values) {
        const bool is_earlier = is_table && contains(row.earlier_results, key);
        add(Source::results, key, is_table ? for_a_table(value) + (is_earlier ? " (earlier)" : "") : value);
    }
    return cells;
}

api::ResultsRow ResultsSheet::shown_part_of(api::ResultsRow row) const {
    if (shown_.size() == all_.size()) return row;
    const auto is_wanted = [this](const std::string& key) { return columns_.contains({Source::results, key}); };
    std::erase_if(row.sweep, [this](const auto& entry) { return !columns_.contains({Source::sweep, entry.first}); });
    std::erase_if(row.earlier_results, std::not_fn(is_wanted));
    row.results = {results_with(row.results.value().text, is_wanted)};
    return row;
}

void ResultsSheet::print(Format format) const {
    if (format == Format::json) return berth::print(json() + '\n');
    Strings headings;
    for (const Field& field : shown_) headings.push_back(field.heading);
    std::vector<SheetRow> cells;
    for (const Row& row : rows_) cells.push_back(cells_of(row, format));
    if (format == Format::table) return print_sheet_table(headings, cells);
    if (format == Format::records) return print_records(headings, cells);
    print_csv_header(headings, cells);
    print_csv_rows(headings.size(), cells);
}

std::string ResultsSheet::json() const {
    std::vector<api::ResultsRow> shown;
    for (const Row& row : rows_) shown.push_back(shown_part_of(row));
    return to_json(shown);
}

}  // namespace berth::cli
