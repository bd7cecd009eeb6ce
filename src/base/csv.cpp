#include "base/csv.h"

#include <csv.h>

#include <boost/algorithm/string/replace.hpp>
#include <cmath>
#include <memory>
#include <ranges>

#include "base/error.h"

namespace berth {
namespace {

constexpr int64_t most_lines_above_a_header = 1000;

struct Record {
    int64_t line = 0;  // It begins there.
    Strings cells;
};

// `visit` says whether to go on. It gives the line of a record that libcsv cannot read with those options, if any.
std::optional<int64_t> each_record(std::string_view text, char separator, unsigned char options,
                                   const std::function<bool(Record&)>& visit) {
    csv_parser parser{};
    csv_init(&parser, options | CSV_REPALL_NL);
    const std::unique_ptr<csv_parser, decltype(&csv_free)> release(&parser, csv_free);
    csv_set_delim(&parser, static_cast<unsigned char>(separator));
    struct Reading {
        Record record{1};
        bool is_whole = false;
    } reading;
    const auto on_cell = [](void* bytes, size_t size, void* data) {
        static_cast<Reading*>(data)->record.cells.emplace_back(trim({static_cast<const char*>(bytes), size}));
    };
    const auto on_end = [](int /*terminator*/, void* data) { static_cast<Reading*>(data)->is_whole = true; };
    // It is fed by lines, since libcsv does not count them.
    for (int64_t line = 1; !text.empty(); ++line) {
        const size_t end = std::min(text.find_first_of("\r\n"), text.size());
        for (const std::string_view part : {text.substr(0, end), std::string_view("\n")}) {
            if (csv_parse(&parser, part.data(), part.size(), on_cell, on_end, &reading) != part.size())
                return reading.record.line;
        }
        text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
        if (!reading.is_whole) continue;
        if (!visit(reading.record)) return std::nullopt;
        reading = {{line + 1}};
    }
    csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
    return csv_fini(&parser, on_cell, on_end, &reading) == 0 ? std::nullopt : std::optional(reading.record.line);
}

struct FoundHeader : Record {
    char separator = ',';
    Strings columns;
    Strings missing;
};

FoundHeader likeliest_header(std::string_view text, const Strings& names) {
    FoundHeader best{.missing = names};
    for (const char separator : {',', ';', '\t'}) {
        each_record(text, separator, 0, [&](Record& record) {
            if (!record.cells.empty() && record.cells.front().starts_with("# ")) return true;
            FoundHeader header{record, separator, {}, names};
            for (const std::string& cell : record.cells) header.columns.push_back(column_name(cell));
            std::erase_if(header.missing,
                          [&](const std::string& name) { return contains(header.columns, column_name(name)); });
            if (header.missing.size() < best.missing.size()) best = std::move(header);
            return !best.missing.empty() && record.line < most_lines_above_a_header;
        });
    }
    return best;
}

// A colour such as #ff0000 in a full row is none.
bool is_comment(const Strings& cells, size_t width) {
    const std::string& first = cells.front();
    return first.starts_with("# ") || first == "#" || (first.starts_with('#') && cells.size() != width);
}

size_t width_of(const Strings& cells) {
    const auto last = std::ranges::find_if_not(std::views::reverse(cells), &std::string::empty);
    return static_cast<size_t>(last.base() - cells.begin());
}

}  // namespace

std::string column_name(std::string_view heading) {
    return join(split(lower(heading), " -"), "_");
}

std::string_view CsvRow::text(std::string_view column) const {
    const auto place = static_cast<size_t>(std::ranges::find(columns, column) - columns.begin());
    return place < cells.size() ? cells[place] : std::string_view();
}

void read_csv(std::string_view text, const std::string& source, const CsvHeader& header,
              const std::function<void(const CsvRow&)>& visit) {
    if (contains(text, '\0')) fail(Fault::refused, "{} is not UTF-8 text; save it as CSV in UTF-8", source);
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    FoundHeader found = likeliest_header(text, header.names);
    if (found.line == 0 || (header.needs_all && !found.missing.empty()))
        fail(Fault::refused, "{} has no header with {} columns {}{}", source, header.needs_all ? "the" : "any of the",
             join(header.names, ", "), found.line == 0 ? "" : ": it lacks " + join(found.missing, ", "));
    found.cells.resize(width_of(found.cells));
    found.columns.resize(found.cells.size());
    // A quote within a cell is taken as it is. But then a stray one could swallow rows, and pass for a line break.
    std::optional<bool> is_strict;
    const auto take = [&](Record& record) {
        const size_t width = width_of(record.cells);
        if (record.line <= found.line || width == 0 || is_comment(record.cells, found.cells.size())) return;
        if (std::ranges::any_of(record.cells, [](const std::string& cell) { return contains(cell, '\n'); })) {
            if (!is_strict) is_strict = !each_record(text, found.separator, CSV_STRICT, [](Record&) { return true; });
            if (!*is_strict) fail(Fault::refused, "a quote is left open");
        }
        if (width > found.cells.size()) fail(Fault::refused, "it has more cells than the header");
        record.cells.resize(std::min(record.cells.size(), found.cells.size()));
        if (record.cells != found.cells) visit({found.cells, found.columns, std::move(record.cells), found.separator});
    };
    const auto open_quote = each_record(text, found.separator, 0, [&](Record& record) {
        try {
            return take(record), true;
        } catch (const Error& error) {
            fail(Fault::refused, "{}, line {}: {}", source, record.line, error.what());
        }
    });
    if (open_quote) fail(Fault::refused, "{}, line {}: a quote is left open", source, *open_quote);
}

void refuse_totals(std::string_view cell) {
    if (contains(Strings{"total", "totals", "grand total", "sum"}, lower(cell)))
        fail(Fault::refused, "it looks like a row of totals; remove it, or call it otherwise");
}

// A spreadsheet runs a text that starts like a formula, unless an apostrophe comes first.
std::string csv_field(std::string text) {
    const std::string_view visible = trim(text);
    const auto number = to_number(text);
    const bool is_number = number && std::isfinite(*number);
    if (!is_number && !visible.empty() && contains(std::string_view("=+-@"), visible.front())) text.insert(0, "'");
    // Some locales split at a semicolon, and what follows it could be a formula.
    if (text.find_first_of(",;\t\"\r\n") == std::string::npos) return text;
    return '"' + boost::replace_all_copy(text, "\"", "\"\"") + '"';
}

}  // namespace berth
