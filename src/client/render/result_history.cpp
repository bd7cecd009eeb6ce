#include "client/render/result_history.h"

#include <cmath>

#include "base/json_mapping.h"
#include "client/terminal/chart.h"

namespace berth::cli {

struct HistoryRow : api::ReportView {
    JobId id = 0;
    std::map<std::string, std::string> sweep;
};
BOOST_DESCRIBE_STRUCT(HistoryRow, (api::ReportView), (id, sweep))

namespace {

constexpr size_t rows_at_once = 5000;
constexpr size_t most_curves = 100;

void each_report(Client& client, const ResultsSheet::Row& job, const std::function<void(api::ReportView&)>& visit) {
    if (job.values.empty()) return;
    client.each_page(job_path(job.id, "/reports"), {}, [&](const std::string& page) {
        for (api::ReportView& report : from_json<std::vector<api::ReportView>>(page)) visit(report);
    });
}

void print_history_as_json(Client& client, const ResultsSheet& sheet) {
    bool is_first = true;
    for (const ResultsSheet::Row& job : sheet.rows()) {
        std::string text;
        each_report(client, job, [&](api::ReportView& report) {
            api::ResultsRow shown = sheet.shown_part_of({job.id, job.state, job.sweep, std::move(report.results)});
            text += std::exchange(is_first, false) ? '[' : ',';
            text += to_json(HistoryRow{{report.attempt, report.number, shown.results.value()}, job.id, shown.sweep});
        });
        print(text);
    }
    print(is_first ? "[]\n" : "]\n");
}

std::string label_of(const ResultsSheet::Row& job, const std::string& key) {
    std::string label = fmt::format("job {}", job.id);
    for (const auto& [name, value] : job.sweep) label += fmt::format(" {}={}", name, for_a_table(value));
    if (const auto last = job.values.find(key); last != job.values.end()) label += ": " + for_a_table(last->second);
    if (job.state == JobState::succeeded) return label;
    return fmt::format("{} ({})", label, job.end_reason == EndReason::pruned ? "pruned" : code_of(job.state));
}

}  // namespace

void print_history(Client& client, const ResultsSheet& sheet, Format format) {
    if (format == Format::json) return print_history_as_json(client, sheet);
    Strings headings;
    for (const ResultsSheet::Field& field : sheet.fields()) headings.push_back(field.heading);
    const Strings own{"attempt", "report"};
    for (std::string& heading : headings) heading.insert(0, contains(own, heading) ? "results." : "");
    headings.insert(headings.begin() + 1, own.begin(), own.end());
    std::vector<SheetRow> rows;
    if (format == Format::csv) {
        for (const ResultsSheet::Row& job : sheet.rows()) rows.push_back(sheet.cells_of(job, format));
        print_csv_header(headings, std::exchange(rows, {}));
    }
    const auto flush = [&] {
        if (rows.empty()) return;
        if (format == Format::csv) print_csv_rows(headings.size(), rows);
        if (format == Format::records) print_records(headings, rows);
        if (format == Format::table) print_sheet_table(headings, rows);
        rows.clear();
    };
    for (const ResultsSheet::Row& job : sheet.rows()) {
        ResultsSheet::Row row = job;
        row.earlier_results.clear();
        each_report(client, job, [&](const api::ReportView& report) {
            row.results = report.results;
            if (format != Format::records) row.values = values_by_key(report.results.text);
            SheetRow& cells = rows.emplace_back(sheet.cells_of(row, format, own.size()));
            cells[1] = std::to_string(report.attempt);
            cells[2] = std::to_string(report.number);
            if (rows.size() == rows_at_once) flush();
        });
    }
    flush();
}

void plot_history(Client& client, const ResultsSheet& sheet, const std::string& heading) {
    const ResultsSheet::Field* field = sheet.field_named("--plot", heading);
    if (field == nullptr) return;
    if (sheet.rows().size() > most_curves)
        say(fmt::format("only the first {} jobs are drawn; choose them with --sort and --top", most_curves));
    std::vector<Curve> curves;
    for (const ResultsSheet::Row& job : sheet.rows() | std::views::take(most_curves)) {
        Curve curve{label_of(job, field->key)};
        int attempt = 0;
        int64_t before = 0;  // So many reports are from earlier attempts.
        int64_t last = 0;
        each_report(client, job, [&](const api::ReportView& report) {
            if (std::exchange(attempt, report.attempt) != report.attempt) before = last;
            last = before + report.number;
            for (const ResultValue& value : values_of_results(report.results.text)) {
                if (value.key == field->key && value.number && std::isfinite(*value.number))
                    curve.points.push_back({static_cast<double>(last), *value.number});
            }
        });
        if (!curve.points.empty()) curves.push_back(std::move(curve));
    }
    if (curves.empty() || field->source != ResultsSheet::Source::results)
        fail(Fault::usage, "--plot: no job has reported a finite number as {}", field->heading);
    for (const Cell& line : draw_chart(curves, field->heading, "report", terminal_width().value_or(80)))
        print(painted(line) + '\n');
}

}  // namespace berth::cli
