// The results of several jobs side by side, for `berth results` and for the MCP server.
#pragma once

#include "api/views.h"
#include "client/client.h"
#include "client/render/sheet.h"
#include "model/results.h"

namespace berth::cli {

// Records have the columns of CSV, as one JSON object a line. The Python module reads them.
enum class Format { table, csv, json, records };

// Numbers come first, then text, then NaN and the infinities, and last what is missing.
struct SortKey {
    enum Kind { number, text, not_finite, missing };

    static SortKey of(const std::string& value);
    // `descending` turns only the order within the first two round.
    bool is_before(const SortKey& other, bool descending) const;
    bool has_value() const { return kind == number || kind == text; }

    Kind kind = missing;
    double amount = 0;
    std::string words;
    bool has_failed = false;  // It then comes after all others.
};

class ResultsSheet {
public:
    enum class Source { id, state, sweep, results };
    struct Field {
        Source source = Source::id;
        std::string key;
        std::string heading;  // It is the key, unless a column before it has that.
    };
    struct Row : api::JobResults {
        std::map<std::string, std::string> values;  // They are its results, with a nested object's keys as outer.inner.

        std::string operator[](const Field& field) const;
    };

    // With `best`, each row is as it stood at its least value of that key, or at its greatest.
    ResultsSheet(Client& client, const IdRanges& ids, const std::optional<std::string>& best = {},
                 bool is_greatest = false);

    // It is null while no job has any results. Otherwise it throws, naming the flag, if no column has that heading.
    const Field* field_named(const char* flag, const std::string& heading) const;

    // It returns whether the first row has a value to show for it.
    bool sort_by(const std::string& heading, bool descending);
    void keep_first(size_t rows);
    // Each pattern may have a *. The id always stays.
    void keep_columns(const Strings& patterns);

    const std::vector<Row>& rows() const { return rows_; }
    const std::vector<Field>& fields() const { return shown_; }
    bool has_results() const { return !all_.empty() && all_.back().source == Source::results; }

    void print(Format format) const;
    std::string json() const;

    // These two are for other rows with the same columns.
    SheetRow cells_of(const Row& row, Format format, size_t first_column = 0) const;
    api::ResultsRow shown_part_of(api::ResultsRow row) const;

private:
    void show(std::vector<Field> fields);

    std::vector<Row> rows_;
    std::vector<Field> all_;
    std::vector<Field> shown_;
    std::map<std::pair<Source, std::string>, size_t> columns_;  // These are the places of those that are shown.
};

std::map<std::string, std::string> values_by_key(const std::string& results);

}  // namespace berth::cli
