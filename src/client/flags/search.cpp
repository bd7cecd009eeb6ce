#include "client/flags/search.h"

#include <fcntl.h>

#include "base/csv.h"
#include "client/terminal/terminal.h"
#include "os/files.h"

namespace berth::cli {
namespace {

// A spreadsheet pads its rows, so a file may be larger than its values.
constexpr Bytes largest_sweep_file = 4 * largest_sweep;

// It may be a pipe, as from <(...).
std::string read_sweep_file(const std::string& file) {
    const os::Fd input = os::open_file(file, O_RDONLY);
    if (!input) fail_errno("read " + file);
    std::string text;
    while (os::read_some(input.get(), text)) {
        if (std::ssize(text) > largest_sweep_file)
            fail(Fault::too_large, "{} is over the limit of {}; submit it in parts", file, format_size(largest_sweep));
    }
    return text;
}

std::string key_for(const std::string& heading, const std::set<std::string>& keys) {
    if (keys.contains(heading)) return heading;
    if (const auto key = std::ranges::find(keys, column_name(heading), column_name); key != keys.end()) return *key;
    std::string key = heading;
    std::ranges::replace_if(key, [](char letter) { return !is_sweep_key({&letter, 1}); }, '_');
    return key;
}

// Where commas separate the cells, a quoted 64,128 is more likely a list than a number.
bool may_be_a_local_number(const std::string& cell, char separator) {
    std::string with_point = cell;
    std::ranges::replace(with_point, ',', '.');
    const bool has_decimal_comma = contains(cell, ',') && to_number(with_point);
    if (separator != ',' && has_decimal_comma) return true;
    const std::string_view digits = std::string_view(cell).substr(cell.starts_with('-') ? 1 : 0);
    const bool is_grouped = cell.ends_with(",000") && digits.find_first_not_of("0123456789,") == std::string::npos;
    return is_grouped || (has_decimal_comma && (digits.starts_with("0,") || contains(lower(cell), 'e')));
}

}  // namespace

std::vector<SweepAxis> parse_sweep_file(std::string_view text, const std::string& source,
                                        const std::set<std::string>& keys) {
    CsvHeader header{.needs_all = false};
    std::ranges::copy_if(keys, std::back_inserter(header.names), is_sweep_key);
    if (header.names.empty())
        fail(Fault::usage, "--sweep-file: the command has no placeholder; write {{lr}} where the column lr goes");
    if (!is_utf8(text)) fail(Fault::refused, "{} is not UTF-8 text; save it as CSV in UTF-8", source);
    std::vector<SweepAxis> axes;
    read_csv(text, source, header, [&](const CsvRow& row) {
        // pandas writes its index as a first column with no name.
        const size_t first = row.headings.front().empty() ? 1 : 0;
        for (size_t column = first + axes.size(); column < row.headings.size(); ++column) {
            const std::string key = key_for(row.headings[column], keys);
            if (!key.empty() && std::ranges::count(axes, key, &SweepAxis::key) > 0)
                fail(Fault::refused, "the header has {} twice", key);
            axes.push_back({key});
        }
        if (row.cells.size() < row.headings.size())
            fail(Fault::refused, "it has {}, and the header has {}", counted(std::ssize(row.cells), "cell"),
                 row.headings.size());
        // `sum` is also a value of PyTorch's `reduction`, but then it stands among other words.
        const bool follows_a_number = first == 1 || (!axes[0].values.empty() && to_number(axes[0].values.back().bytes));
        if (row.cells.size() > 1 && (follows_a_number || !equal_ignoring_case(row.cells.front(), "sum")))
            refuse_totals(row.cells.front());
        for (size_t column = first; column < row.cells.size(); ++column) {
            const std::string& cell = row.cells[column];
            SweepAxis& axis = axes[column - first];
            if (axis.key.empty() && !cell.empty()) fail(Fault::refused, "column {} has no heading", column + 1);
            if (may_be_a_local_number(cell, row.separator))
                fail(Fault::refused,
                     "{} is '{}', which may be a number with a comma; write a number with a point and no groups, and a "
                     "list in brackets",
                     axis.key, cell);
            axis.values.push_back({cell});
        }
    });
    std::erase_if(axes, [](const SweepAxis& axis) { return axis.key.empty(); });
    if (axes.empty()) fail(Fault::refused, "{} has no rows under its header", source);
    for (SweepAxis& axis : axes) axis.paired = &axis != axes.data();
    return axes;
}

std::vector<Option> search_options() {
    std::vector<Option> options;
    add_options(
        options, "Searching",
        {{.name = "sweep",
          .value_name = "KEY=A,B",
          .help = "A batch with a job for each value, as {KEY}; repeat it for a grid",
          .repeats = true},
         {.name = "sample",
          .value_name = "KEY=DIST",
          .help = "With --count N, draw N values from uniform(a,b), loguniform(a,b), int(a,b) or "
                  "choice(a,b,...); may be repeated",
          .repeats = true},
         {"seed", "N", "Repeat the draws of --sample"},
         {"sweep-file", "FILE", "A job for each row of a CSV file, whose header names the keys"},
         {"prune", "KEY[:max]", "At its 3rd, 9th, 27th, ... report of KEY, stop a job that is not in the best third"},
         {"prune-after", "N", "Take the first of those steps at report N"}});
    return options;
}

SweepRequest sweep_request_from(const Arguments& arguments, const std::function<std::set<std::string>()>& keys) {
    SweepRequest request{.count = arguments.integer("count", 1, INT64_MAX),
                         .sample = arguments.values("sample"),
                         .seed = arguments.integer("seed", 0, last_possible_id)};
    for (const std::string& file : arguments.values("sweep-file"))
        std::ranges::move(parse_sweep_file(read_sweep_file(file), file, keys()), std::back_inserter(request.sweep));
    for (const std::string& axis : arguments.values("sweep")) request.sweep.push_back(parse_sweep(axis));
    return request;
}

void tell_seed(const SweepRequest& request, const std::string& key) {
    if (!request.sample.empty() && !request.seed)
        confirm(fmt::format("--seed {} draws these values again", seed_of(request, key)));
}

api::PruneRequest prune_request_from(const Arguments& arguments) {
    api::PruneRequest request{arguments.value("prune"), arguments.integer("prune-after", 1, latest_first_step)};
    if (request.prune && trim(*request.prune).empty()) fail(Fault::usage, "--prune is empty");
    return request;
}

}  // namespace berth::cli
