// Rows of text under headings, as a table or as CSV. A row is sparse, since each job may have keys of its own.
#pragma once

#include <map>

#include "client/terminal/table.h"

namespace berth::cli {

using SheetRow = std::map<size_t, Cell>;  // Its cells are by their column.

// No column gives way to a narrow terminal, since a number that is cut short is another number.
void print_sheet_table(const Strings& headings, const std::vector<SheetRow>& rows);

// Excel reads UTF-8 only after a byte order mark, which shell tools are better off without. So it has one only if the
// headings or these rows need it.
void print_csv_header(const Strings& headings, const std::vector<SheetRow>& rows);
void print_csv_rows(size_t columns, const std::vector<SheetRow>& rows);

// Each cell must be JSON, in which NaN and the infinities may stand bare.
void print_records(const Strings& headings, const std::vector<SheetRow>& rows);

bool names_no_finite_number(std::string_view text);

// A number stays one, and anything else becomes a string.
std::string for_a_record(const std::string& text);

// A long number gets six digits, and a long text is cut.
std::string for_a_table(const std::string& text);

}  // namespace berth::cli
