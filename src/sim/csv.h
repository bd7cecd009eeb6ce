#pragma once

#include <functional>
#include <map>
#include <optional>

#include "base/text.h"

namespace berth::sim {

class CsvRow {
public:
    CsvRow(const std::map<std::string, size_t>& columns, Strings cells) : columns_(columns), cells_(std::move(cells)) {}

    // Empty if there is no such column.
    std::string text(const std::string& column) const;

    // Nothing for an empty cell. 1000.0 is 1000, but a separator of thousands is refused as ambiguous.
    std::optional<int64_t> optional_number(const std::string& column, int64_t most) const;
    int64_t number(const std::string& column, int64_t most) const;

private:
    const std::map<std::string, size_t>& columns_;
    Strings cells_;
};

// Visits the rows under the first line that names all the `required` columns, in any letter case and separated by
// commas, semicolons or tabs. An error thrown by `visit` is given `source` and the line.
void read_csv(std::string_view text, const std::string& source, const Strings& required,
              const std::function<void(const CsvRow&)>& visit);

std::string csv_cell(const std::string& text);

}  // namespace berth::sim
