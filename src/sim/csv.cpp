#include "sim/csv.h"

#include <boost/algorithm/string/replace.hpp>

#include "base/error.h"

namespace berth::sim {
namespace {

std::string_view take_line(std::string_view& text) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = text.substr(0, end);
    text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
    return line;
}

Strings cells_of(std::string_view line, char separator) {
    Strings cells(1);
    bool quoted = false;
    for (size_t i = 0; i < line.size(); ++i) {
        if (line[i] == '"' && !(quoted && line.substr(i).starts_with("\"\""))) {
            quoted = !quoted;
        } else if (line[i] == separator && !quoted) {
            cells.emplace_back();
        } else {
            cells.back() += line[i];
            i += line[i] == '"' ? 1 : 0;
        }
    }
    for (auto& cell : cells) cell = std::string(trim(cell));
    return cells;
}

struct Header {
    char separator = ',';
    std::map<std::string, size_t> columns;
    Strings cells;
};

std::optional<Header> header_in(std::string_view line, const Strings& required) {
    for (const char separator : {',', ';', '\t'}) {
        Header header{separator, {}, cells_of(line, separator)};
        for (size_t i = 0; i < header.cells.size(); ++i)
            header.columns.emplace(join(split(lower(header.cells[i]), " -"), "_"), i);
        if (std::ranges::all_of(required, [&](const std::string& name) { return header.columns.contains(name); }))
            return header;
    }
    return std::nullopt;
}

}  // namespace

std::string CsvRow::text(const std::string& column) const {
    const auto position = columns_.find(column);
    return position == columns_.end() || position->second >= cells_.size() ? "" : cells_[position->second];
}

std::optional<int64_t> CsvRow::optional_number(const std::string& column, int64_t most) const {
    const std::string cell = text(column);
    if (cell.empty()) return std::nullopt;
    const size_t point = std::min(cell.find('.'), cell.size());
    const bool is_whole = contains(Strings{"", ".0", ".00"}, cell.substr(point));
    const auto value = is_whole ? to_integer(cell.substr(0, point)) : std::nullopt;
    if (!value || *value < 0 || *value > most) {
        fail(Fault::refused, "{} is '{}', not a whole number from 0 to {} in plain digits", column, cell, most);
    }
    return value;
}

int64_t CsvRow::number(const std::string& column, int64_t most) const {
    const auto value = optional_number(column, most);
    if (!value) fail(Fault::refused, "{} is empty", column);
    return *value;
}

void read_csv(std::string_view text, const std::string& source, const Strings& required,
              const std::function<void(const CsvRow&)>& visit) {
    if (contains(text, '\0')) fail(Fault::refused, "{} is not UTF-8 text; save it as CSV in UTF-8", source);
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    std::optional<Header> header;
    for (int64_t number = 1; !text.empty(); ++number) {
        const std::string_view line = take_line(text);
        if (!header) {
            header = header_in(line, required);
            continue;
        }
        Strings cells = cells_of(line, header->separator);
        if (cells == header->cells || trim(line).starts_with('#')) continue;
        while (!cells.empty() && cells.back().empty()) cells.pop_back();
        try {
            if (cells.size() > header->cells.size()) fail(Fault::refused, "it has more cells than the header");
            if (!cells.empty()) visit({header->columns, std::move(cells)});
        } catch (const Error& error) {
            fail(Fault::refused, "{}, line {}: {}", source, number, error.what());
        }
    }
    if (!header) fail(Fault::refused, "{} has no header with the columns {}", source, join(required, ", "));
}

std::string csv_cell(const std::string& text) {
    if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
    return '"' + boost::replace_all_copy(text, "\"", "\"\"") + '"';
}

}  // namespace berth::sim
