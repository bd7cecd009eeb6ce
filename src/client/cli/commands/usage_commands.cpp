// Who holds what now, and who has used what.
#include "base/csv.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/listing.h"
#include "client/render/card_text.h"
#include "client/terminal/table.h"

namespace berth::cli {
namespace {

std::string describe_quota(const api::WhoRow& row) {
    Strings limits;
    if (row.max_gpus) limits.push_back(fmt::format("{:.4g} GPUs", *row.max_gpus));
    if (row.max_running) limits.push_back(counted(*row.max_running, "job"));
    return join(limits, ", ") + (row.quota_until ? " until " + format_local_time(*row.quota_until) : "");
}

std::string describe_outside_use(const api::WhoRow& row) {
    Strings uses;
    for (const api::OutsideUse& use : row.outside)
        uses.push_back(fmt::format("{} on {}:{}{}", format_size(use.vram_bytes), use.worker, use.card,
                                   use.since ? " since " + format_local_time(*use.since) : ""));
    return join(uses, ", ");
}

int who(const Arguments& arguments) {
    const auto rows = fetch<api::WhoRow>(arguments, "/v1/who");
    if (!rows) return 0;
    if (rows->empty()) return print("Nobody holds a card or has a job waiting.\n"), 0;
    Table table({{"USER"}, {"GPUS"}, {"USE"}, {"IDLE"}, {"QUOTA", 8}, {"RUNNING"}, {"WAITING"}, {"OUTSIDE BERTH", 14}});
    for (const api::WhoRow& row : *rows) {
        table.add({row.user, fmt::format("{:.4g}", row.gpus),
                   row.gpu_utilization ? format_percent(*row.gpu_utilization) : "",
                   row.idle_gpus > 0 ? fmt::format("{:.4g}", row.idle_gpus) : "", describe_quota(row),
                   std::to_string(row.running), std::to_string(row.waiting), describe_outside_use(row)});
    }
    table.print();
    return 0;
}

int show_files(const Arguments& arguments) {
    const auto rows = Client().get<std::vector<api::FilesRow>>("/v1/files");
    if (arguments.has("json")) return print(to_json(rows) + "\n"), 0;
    if (rows.empty()) return print(arguments.has("files") ? "No job has left files.\n" : ""), 0;
    if (!arguments.has("files")) print("\n");
    Table table({{"USER"}, {"FILES"}, {"LARGEST"}});
    for (const api::FilesRow& row : rows) {
        table.add({row.user, (row.unmeasured > 0 ? "at least " : "") + format_size(row.bytes),
                   fmt::format("job {} ({})", row.largest_job, format_size(row.largest_bytes))});
    }
    table.print();
    return 0;
}

void print_usage_as_csv(const std::vector<api::UsageRow>& rows) {
    const auto figure = [](std::optional<double> value) { return value ? fmt::format("{}", *value) : ""; };
    print(
        "user,project,attempts,gpu_hours,capacity_share,idle_gpu_hours,cpu_hours,measured_hours,claimed_gib_hours,used_"
        "gib_hours\n");
    for (const api::UsageRow& row : rows) {
        print(fmt::format("{},{},{},{},{},{},{},{},{},{}\n", csv_field(printable(row.user)),
                          csv_field(printable(row.project)), row.attempts, row.gpu_hours, figure(row.capacity_share),
                          figure(row.idle_gpu_hours), row.cpu_hours, row.measured_hours, row.claimed_gib_hours,
                          row.used_gib_hours));
    }
}

int usage(const Arguments& arguments) {
    if (arguments.has("csv") && (arguments.has("json") || arguments.has("files")))
        fail(Fault::usage, "--csv goes with neither --json nor --files");
    if (arguments.has("files")) return show_files(arguments);
    const Duration since = arguments.parsed("since", parse_duration).value_or(30 * 24h);
    std::vector<api::UsageRow> rows;
    Client().each_page("/v1/usage", {{"since", fmt::format("{}ms", since.count())}}, [&](const std::string& page) {
        for (const auto& part : from_json<std::vector<api::UsageRow>>(page)) {
            auto row = std::ranges::find_if(
                rows, [&](const auto& each) { return each.user == part.user && each.project == part.project; });
            if (row == rows.end()) row = rows.insert(row, {part.user, part.project});
            row->add(part);
        }
    });
    std::ranges::stable_sort(rows, std::greater(), &api::UsageRow::gpu_hours);
    for (api::UsageRow& row : rows) row.idle_gpu_hours = row.gpu_hours > 0 ? row.idle_gpu_hours : 0;
    if (arguments.has("csv")) return print_usage_as_csv(rows), 0;
    if (arguments.has("json")) return print(to_json(rows) + "\n"), 0;
    if (rows.empty())
        return print(fmt::format("Nothing has run in the last {}.\n", format_duration(since))), show_files(arguments);
    Table table({{"USER"},
                 {"PROJECT", 8},
                 {"RUNS"},
                 {"GPU HOURS"},
                 {"OF CAPACITY"},
                 {"OF THOSE IDLE"},
                 {"CPU HOURS"},
                 {"VRAM CLAIMED"},
                 {"VRAM USED"}});
    for (const auto& row : rows) {
        const auto mean = [&](double gib_hours) {
            return row.measured_hours > 0 ? format_size(static_cast<Bytes>(gib_hours / row.measured_hours * gibibyte))
                                          : "-";
        };
        table.add({row.user, row.project, std::to_string(row.attempts), fmt::format("{:.2f}", row.gpu_hours),
                   row.capacity_share ? format_percent(*row.capacity_share) : "",
                   row.idle_gpu_hours ? fmt::format("{:.2f}", *row.idle_gpu_hours) : "-",
                   fmt::format("{:.2f}", row.cpu_hours), mean(row.claimed_gib_hours), mean(row.used_gib_hours)});
    }
    table.print();
    return show_files(arguments);
}

}  // namespace

Commands usage_commands() {
    return {{"who",
             "",
             "Show who holds how many cards, how hard those work, and who waits",
             {json_option()},
             "berth who",
             who},
            {"usage",
             "",
             "Sum up GPU hours, CPU hours and GPU memory by user and project",
             {{"since", "DURATION", "How far back (default 30d)"},
              {"files", "", "Show only whose checkpoints and workspaces take how much room"},
              {"csv", "", "Print CSV, with every digit"},
              json_option()},
             "berth usage --since 7d",
             usage}};
}

}  // namespace berth::cli
