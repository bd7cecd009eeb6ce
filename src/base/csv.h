// CSV as people and their spreadsheets save it.
#pragma once

#include <functional>

#include "base/text.h"

namespace berth {

struct CsvRow {
    const Strings& headings;  // They are as they were typed.
    const Strings& columns;   // They are the same, as column_name() gives them.
    Strings cells;            // There may be fewer than headings.
    char separator = ',';

    // It is empty if there is no such column.
    std::string_view text(std::string_view column) const;
    bool has(std::string_view column) const { return !text(column).empty(); }
};

// "Memory MiB" and "memory-mib" are both memory_mib.
std::string column_name(std::string_view heading);

// A header is known by these names.
struct CsvHeader {
    Strings names;
    bool needs_all = true;  // Otherwise one is enough.
};

// Visits the rows under the line that has the most of those names, separated by commas, semicolons or tabs. It passes
// over blank rows, comments and repeats of the header. An error thrown by `visit` is given `source` and the line.
void read_csv(std::string_view text, const std::string& source, const CsvHeader& header,
              const std::function<void(const CsvRow&)>& visit);

// Throws if the cell looks like the start of a row of totals.
void refuse_totals(std::string_view cell);

// A spreadsheet shows the result as text, and never runs it as a formula.
std::string csv_field(std::string text);

}  // namespace berth
