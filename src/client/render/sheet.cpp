#include "client/render/sheet.h"

#include "model/results.h"

#include <boost/json/parse.hpp>

#include "base/csv.h"
#include "base/json_mapping.h"

namespace berth::cli {
namespace {

constexpr size_t widest_cell = 40;
constexpr size_t most_columns = 200;

bool is_ascii_text(const std::string& text) {
    return std::ranges::all_of(text, [](unsigned char each) { return each < 0x80; });
}

}  // namespace

std::string for_a_table(const std::string& text) {
    constexpr size_t longest_exact = 9;
    const auto number = text.size() > longest_exact && contains(text, '.') ? to_number(text) : std::nullopt;
    return number ? fmt::format("{:.6g}", *number) : cut_to_width(printable(text), widest_cell);
}

void print_sheet_table(const Strings& headings, const std::vector<SheetRow>& rows) {
    std::vector<Column> columns;
    for (const std::string& heading : headings | std::views::take(most_columns))
        columns.push_back({cut_to_width(printable(heading), widest_cell)});
    if (headings.size() > most_columns)
        say(fmt::format("{} more columns are left out; --csv and --json have them all",
                        headings.size() - most_columns));
    const size_t width = columns.size();
    Table table(std::move(columns));
    for (const SheetRow& row : rows) {
        std::vector<Cell> cells(width);
        for (const auto& [column, cell] : row) {
            if (column < width) cells[column] = cell;
        }
        table.add(std::move(cells));
    }
    table.print();
}

void print_csv_header(const Strings& headings, const std::vector<SheetRow>& rows) {
    bool is_ascii = std::ranges::all_of(headings, is_ascii_text);
    for (const SheetRow& row : rows) {
        for (const auto& [column, cell] : row) is_ascii = is_ascii && is_ascii_text(cell.spans.front().text);
    }
    Strings quoted;
    for (const std::string& heading : headings) quoted.push_back(csv_field(heading));
    print((is_ascii ? "" : "\xEF\xBB\xBF") + join(quoted, ",") + '\n');
}

// Jobs with keys of their own make a sheet that is nearly all commas, so it is never held whole.
void print_csv_rows(size_t columns, const std::vector<SheetRow>& rows) {
    std::string text;
    for (const SheetRow& row : rows) {
        size_t commas = 0;
        for (const auto& [column, cell] : row)
            text.append(column - std::exchange(commas, column), ',').append(csv_field(cell.spans.front().text));
        text.append(columns - 1 - commas, ',') += '\n';
        if (std::ssize(text) >= 64 * kibibyte) print(std::exchange(text, {}));
    }
    print(text);
}

void print_records(const Strings& headings, const std::vector<SheetRow>& rows) {
    Strings keys;
    for (const std::string& heading : headings) keys.push_back(to_json(heading) + ':');
    std::string text;
    for (const SheetRow& row : rows) {
        char separator = '{';
        for (const auto& [column, cell] : row)
            text.append(1, std::exchange(separator, ',')).append(keys[column]).append(cell.spans.front().text);
        text += "}\n";
    }
    print(text);
}

bool names_no_finite_number(std::string_view text) {
    return contains(special_numbers, text);
}

std::string for_a_record(const std::string& text) {
    if (names_no_finite_number(text)) return text;
    // JSON's stricter syntax keeps a label such as 007 as it is. A version such as 3.10 is no number either.
    if (contains(text, '.') && text.ends_with('0') && !text.ends_with(".0") && !contains(lower(text), 'e'))
        return to_json(text);
    boost::system::error_code error;
    return to_number(text) && boost::json::parse(text, error).is_number() ? text : to_json(text);
}

}  // namespace berth::cli
