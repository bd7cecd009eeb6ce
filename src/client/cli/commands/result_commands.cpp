#include <fmt/ranges.h>
#include <unistd.h>

#include "base/json_mapping.h"
#include "client/cli/commands/commands.h"
#include "client/flags/choice.h"
#include "client/render/result_groups.h"
#include "client/render/result_history.h"
#include "os/machine.h"
#include "transfer/checkpoint_layout.h"

namespace berth::cli {

struct JobPath {
    JobId id = 0;
    RawText path;
    bool is_here = false;
    std::string whereabouts;  // If it is not here, this says where it is and how to get it.
};
BOOST_DESCRIBE_STRUCT(JobPath, (), (id, path, is_here, whereabouts))

namespace {

void refuse_together(const Arguments& arguments, const Strings& flags) {
    Strings given;
    std::ranges::copy_if(flags, std::back_inserter(given),
                         [&](const std::string& flag) { return arguments.has(flag); });
    if (given.size() > 1) fail(Fault::usage, "give either --{} or --{}", given[0], given[1]);
}

void check_result_flags(const Arguments& arguments) {
    refuse_together(arguments, {"csv", "json", "records", "ids", "plot"});
    for (const char* flag : {"group-by", "ids"})
        refuse_together(arguments, {arguments.has("plot") ? "plot" : "history", flag});
    for (const char* flag : {"desc", "best"}) {
        if (arguments.has(flag) && !arguments.has("sort")) fail(Fault::usage, "--{} needs --sort KEY", flag);
    }
}

Strings keys_from(const Arguments& arguments, const char* flag) {
    Strings keys = split(join(arguments.values(flag), ","), ",");
    if (keys.empty()) fail(Fault::usage, "--{} is empty", flag);
    return keys;
}

void warn_of_troubles(const ResultsSheet& sheet) {
    int64_t troubled = 0;
    for (const ResultsSheet::Row& row : sheet.rows()) {
        if (row.trouble && troubled++ == 0) warn(fmt::format("job {}: {}", row.id, *row.trouble));
    }
    if (troubled > 1) warn(fmt::format("{} more have such a note; see `berth ls`", troubled - 1));
    if (!sheet.has_results() && troubled == 0)
        say("no results so far; a job gives them by writing a JSON object to $BERTH_RESULTS");
}

// A script goes on with these ids, so it must not be handed a winner that has won nothing.
template <class Rows>
void rank(Rows& rows, const Arguments& arguments) {
    if (const auto key = arguments.value("sort");
        key && !rows.sort_by(*key, arguments.has("desc")) && arguments.has("ids"))
        fail(Fault::refused, "no job that counts has a finite value of {}, so none is the best", *key);
    if (const auto top = arguments.integer("top", 1, INT64_MAX)) rows.keep_first(static_cast<size_t>(*top));
}

// With commas they are one word, as --after needs them.
int print_ids(const std::vector<JobId>& ids) {
    return print(fmt::format("{}\n", fmt::join(ids, ","))), 0;
}

int print_results(const Arguments& arguments) {
    check_result_flags(arguments);
    const Format format = arguments.has("json")      ? Format::json
                          : arguments.has("csv")     ? Format::csv
                          : arguments.has("records") ? Format::records
                                                     : Format::table;
    const IdRanges ids = chosen_ids(arguments, Among::all_kept);
    Client client;
    const auto is_given = [&](const char* flag) { return arguments.has(flag); };
    if (std::ranges::any_of(std::array{"best", "group-by", "history", "plot"}, is_given)) client.require_own_revision();
    const auto best = arguments.has("best") ? arguments.value("sort") : std::nullopt;
    ResultsSheet sheet(client, ids, best, arguments.has("desc"));
    warn_of_troubles(sheet);
    if (const auto* field = best ? sheet.field_named("--sort", *best) : nullptr;
        field != nullptr && field->source != ResultsSheet::Source::results)
        fail(Fault::usage, "--best needs --sort with a key of the results, and {} is none", field->heading);
    if (arguments.has("columns")) sheet.keep_columns(keys_from(arguments, "columns"));
    if (arguments.has("group-by")) {
        ResultGroups groups(sheet, keys_from(arguments, "group-by"));
        rank(groups, arguments);
        return arguments.has("ids") ? print_ids(groups.ids()) : (groups.print(format), 0);
    }
    rank(sheet, arguments);
    if (const auto key = arguments.value("plot")) return plot_history(client, sheet, *key), 0;
    if (arguments.has("history")) return print_history(client, sheet, format), 0;
    if (!arguments.has("ids")) return sheet.print(format), 0;
    std::vector<JobId> ranked;
    for (const ResultsSheet::Row& row : sheet.rows()) ranked.push_back(row.id);
    return print_ids(ranked);
}

// Equal paths on two machines say nothing of their disks, so it goes by the disk's name.
JobPath checkpoint_path_of(const api::JobView& job) {
    if (job.checkpoints.empty()) {
        if (job.history.empty()) fail(Fault::refused, "job {} has not run", job.id);
        fail(Fault::refused, "job {} has {} in its checkpoint directory", job.id,
             job.ended_at ? "left nothing" : "nothing yet");
    }
    const api::CopyView& copy = job.checkpoints.front();
    const os::Path path = copy.path.bytes;
    const bool is_here = copy.disk && os::exists(path) &&
                         (copy.disk->empty() ? !copy.worker : *copy.disk == transfer::disk_name_of(path.parent_path()));
    const bool is_whole = std::ssize(copy.ranks) == copy.num_nodes;
    const std::string place = !copy.disk  ? "were handed over to the server"
                              : !is_whole ? "are spread over its workers"
                                          : "are on " + copy.worker.value_or("the server's machine");
    return {
        job.id, copy.path, is_here && is_whole,
        fmt::format("the checkpoints of job {0} {1}; `berth pull {0} --checkpoints` copies them here", job.id, place)};
}

JobPath path_of(Client& client, const Arguments& arguments, const api::JobView& job) {
    if (arguments.has("log")) {
        if (!job.log_path) fail(Fault::refused, "job {} has not run", job.id);
        return {job.id,
                {*job.log_path},
                !client.is_remote(),
                fmt::format("the log of job {0} is on the server's machine; `berth logs {0}` prints it", job.id)};
    }
    if (!arguments.has("workspace")) return checkpoint_path_of(job);
    if (!job.workspace)
        fail(Fault::refused, "job {} has {}", job.id, job.snapshot ? "not run" : "no snapshot of yours");
    const std::string& worker = job.history.back().worker;
    const auto workers = client.get<std::vector<api::WorkerView>>("/v1/workers");
    const auto known = std::ranges::find(workers, worker, &api::WorkerView::name);
    return {
        job.id, *job.workspace,
        known != workers.end() && known->host == os::host_name() && os::exists(job.workspace->bytes),
        fmt::format("the workspace of job {0} is on {1}; `berth pull {0}` copies its new files here", job.id, worker)};
}

int print_paths(const Arguments& arguments) {
    refuse_together(arguments, {"log", "workspace"});
    const IdRanges ids = arguments.ids();
    Client client;
    client.require_own_revision();
    std::vector<JobPath> paths;
    client.each_job(ids, [&](const api::JobView& job) {
        JobPath& found = paths.emplace_back(path_of(client, arguments, job));
        if (found.is_here) found.whereabouts.clear();
        if (arguments.has("json")) return;
        if (!found.is_here) warn(found.whereabouts);
        print((is_terminal(STDOUT_FILENO) ? printable(found.path.bytes) : found.path.bytes) + '\n');
    });
    if (arguments.has("json")) print((count_ids(ids) == 1 ? to_json(paths.front()) : to_json(paths)) + '\n');
    return 0;
}

}  // namespace

Commands result_commands() {
    return {{"results", "[IDS...]", "Show what jobs wrote to $BERTH_RESULTS, one row a job",
             with_choice({{"sort", "KEY", "The least value first; NaN, jobs without it and failed jobs come last"},
                          {"desc", "", "The greatest value first"},
                          {"best", "", "Each job as it was at its best value of the --sort key, not at its last"},
                          {"group-by", "KEYS", "One row for each combination of these, with means over its jobs"},
                          {"columns", "KEYS", "Only these columns; * matches any text"},
                          {"top", "N", "Only the first N rows"},
                          {"ids", "", "Print only the ids, for $(...)"},
                          {"history", "", "One row for each object that a job has appended"},
                          {"plot", "KEY", "Draw the history of this key"},
                          {"csv", "", "Print CSV, with every digit"},
                          {"records", "", ""},
                          json_option()}),
             "berth results last --sort loss\nberth results last --group-by lr --sort loss --top 3\n"
             "berth results last --history --plot loss\nberth results 7-12 --csv > sweep.csv",
             print_results},
            {"path",
             "IDS...",
             "Print a job's checkpoint directory",
             {{"log", "", "Its log instead"}, {"workspace", "", "The copy of its frozen code instead"}, json_option()},
             "ls $(berth path 7)",
             print_paths}};
}

}  // namespace berth::cli
