#include "sched/sim/trace.h"

#include <cmath>
#include <set>

#include "base/csv.h"

namespace berth::sim {
namespace {

constexpr int64_t most_units = 1'000'000'000;
constexpr int64_t most_seconds = 10'000'000'000;
constexpr int64_t most_cards = 1024;

std::optional<double> decimal_up_to(std::string_view cell, int64_t most) {
    const auto value = to_number(cell);
    return value >= 0 && value <= static_cast<double>(most) ? value : std::nullopt;
}

// As in 8.000 or 12.500.
bool may_group_thousands(std::string_view cell) {
    const size_t point = cell.find('.');
    return point >= 1 && point <= 3 && cell.size() == point + 4 && cell.front() != '0' &&
           to_integer(cell.substr(point + 1));
}

// 1000.0 and 1e3 are 1000, but 1.000 is refused, since its point may separate thousands.
int64_t whole_number(const CsvRow& row, const char* column, int64_t most) {
    const std::string_view cell = row.text(column);
    if (cell.empty()) fail(Fault::refused, "{} is empty", column);
    const auto value = decimal_up_to(cell, most);
    if (!value || *value != std::floor(*value) || may_group_thousands(cell))
        fail(Fault::refused, "{} is '{}', not a whole number from 0 to {} in plain digits", column, cell, most);
    return static_cast<int64_t>(*value);
}

// These may have a fraction. Where commas separate the cells, 1.500 is one and a half.
Duration seconds_in(const CsvRow& row, const char* column) {
    const std::string_view cell = row.text(column);
    const auto value = decimal_up_to(cell, most_seconds);
    if (!value || (row.separator != ',' && may_group_thousands(cell)))
        fail(Fault::refused, "{} is '{}', not a number of seconds from 0 to {} in plain digits", column, cell,
             most_seconds);
    return std::chrono::round<Duration>(std::chrono::duration<double>(*value));
}

std::string name_in(const CsvRow& row, const char* column) {
    const std::string_view name = row.text(column);
    if (contains(name, '\n')) fail(Fault::refused, "a quote is left open; a name cannot go on over several lines");
    refuse_totals(name);
    return std::string(name);
}

void read_times(const CsvRow& row, TraceJob& job) {
    if (!row.has("creation_time") || !row.has("deletion_time"))
        fail(Fault::refused, "a replay needs creation_time and deletion_time; --no-departures does without them");
    const Duration created = seconds_in(row, "creation_time");
    const Duration started = row.has("scheduled_time") ? seconds_in(row, "scheduled_time") : created;
    const Duration deleted = seconds_in(row, "deletion_time");
    if (deleted < started) fail(Fault::refused, "deletion_time is before the job started");
    job.arrival = Time(created);
    job.duration = deleted - started;
}

}  // namespace

std::vector<WorkerSpec> read_nodes(std::string_view text, const std::string& source) {
    std::vector<WorkerSpec> workers;
    std::set<std::string> names;
    read_csv(text, source, {{"sn", "cpu_milli", "memory_mib", "gpu", "model"}}, [&](const CsvRow& row) {
        WorkerSpec spec{.name = name_in(row, "sn"),
                        .millicpus = whole_number(row, "cpu_milli", most_units),
                        .mem = whole_number(row, "memory_mib", most_units) * mebibyte};
        if (spec.name.empty() || !names.insert(spec.name).second)
            fail(Fault::refused, "sn '{}' is empty or taken", spec.name);
        for (int i = 0, count = static_cast<int>(whole_number(row, "gpu", most_cards)); i < count; ++i) {
            spec.cards.push_back({.index = i, .uuid = std::to_string(i), .model = std::string(row.text("model"))});
        }
        workers.push_back(std::move(spec));
    });
    if (workers.empty()) fail(Fault::refused, "{} lists no nodes", source);
    return workers;
}

std::vector<TraceJob> read_jobs(std::string_view text, const std::string& source, bool needs_times) {
    const Strings required{"name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"};
    std::vector<TraceJob> jobs;
    read_csv(text, source, {required}, [&](const CsvRow& row) {
        std::string name = name_in(row, "name");
        const int64_t cards = whole_number(row, "num_gpu", most_cards);
        const int64_t thousandths = cards == 0 ? 0 : whole_number(row, "gpu_milli", 1000);
        if (cards > 1 && thousandths != 1000)
            fail(Fault::refused, "a job of several cards takes them whole, so gpu_milli must be 1000");
        Strings models = split(row.text("gpu_spec"), "|");
        std::ranges::sort(models);
        models.erase(std::unique(models.begin(), models.end()), models.end());
        jobs.push_back({std::move(name),
                        {{.gpus = cards * thousandths * (whole_card / 1000),
                          .gpu_models = cards == 0 ? Strings() : models,
                          .millicpus = whole_number(row, "cpu_milli", most_units),
                          .mem = whole_number(row, "memory_mib", most_units) * mebibyte}}});
        if (needs_times) read_times(row, jobs.back());
    });
    return jobs;
}

std::string placements_csv(const Report& report, const std::vector<TraceJob>& jobs) {
    std::string text = "name,node,cards\n";
    for (const Placement& placement : report.placements) {
        Strings cards;
        for (const CardClaim& card : placement.claim.cards) cards.push_back(std::to_string(card.index));
        text += fmt::format("{},{},{}\n", csv_field(jobs[placement.job].name), csv_field(placement.worker),
                            join(cards, "|"));
    }
    return text;
}

}  // namespace berth::sim
