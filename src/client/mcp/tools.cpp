#include "client/mcp/tools.h"

#include <mutex>

#include "base/terminal_text.h"
#include "client/choice.h"
#include "client/flags/submission.h"
#include "client/follow.h"
#include "client/render/result_groups.h"
#include "client/submit.h"

namespace berth::mcp {
namespace {

// Replies go into a model's context, so each is bounded.
constexpr size_t most_log_bytes = 64 * kibibyte;
constexpr int64_t most_rows = 200;
constexpr int64_t longest_wait_seconds = 600;

JobId job_in(const Arguments& arguments) {
    return arguments.integer("id", 1, last_possible_id).value();
}

std::string ids_in(const Arguments& arguments) {
    return format_ids(resolve_ids(arguments.value("ids").value()));
}

api::Submission submission_in(Arguments arguments) {
    // Reading the umask changes it for a moment, for every thread.
    static std::mutex umask_lock;
    const std::lock_guard lock(umask_lock);
    arguments.operands = arguments.values("command");
    api::Submission submission = cli::submission_from(arguments);
    submission.via = "mcp";
    return submission;
}

template <bool DryRun>
std::string submit_job(const Arguments& arguments, const Invocation& invocation) {
    api::Submission submission = submission_in(arguments);
    submission.dry_run = DryRun;
    if (!DryRun) submission.key = arguments.value("key").value_or(invocation.key);
    Client client;
    return submit_to(client, std::move(submission));
}

std::string list_jobs(const Arguments& arguments, const Invocation& /*invocation*/) {
    net::Fields query{{"limit", std::to_string(arguments.integer("limit", 1, most_rows).value_or(50))}};
    for (const char* filter : {"all", "state", "user", "search", "from"}) {
        if (const auto value = arguments.value(filter)) query[filter] = *value;
    }
    return to_json(Client().get<api::QueueView>("/v1/queue", query), Omit::empty);
}

std::string show_job(const Arguments& arguments, const Invocation& /*invocation*/) {
    return Client().get(job_path(job_in(arguments)));
}

std::string explain_job(const Arguments& arguments, const Invocation& /*invocation*/) {
    return Client().get(job_path(job_in(arguments), "/why"));
}

std::string tail_log(const Arguments& arguments, const Invocation& /*invocation*/) {
    Client client;
    LogReader reader(client, job_in(arguments), arguments.integer("lines", 1, 10'000).value_or(100));
    RedrawFilter redraws;
    std::string log;
    bool is_cut = false;
    // A job may write faster than this reads.
    const auto deadline = std::chrono::steady_clock::now() + 5s;
    for (std::string piece; std::chrono::steady_clock::now() < deadline && !(piece = reader.next().bytes).empty();) {
        log += redraws.feed(piece);
        if (log.size() <= most_log_bytes) continue;
        log.erase(0, log.size() - most_log_bytes);
        is_cut = true;
    }
    log += redraws.flush();
    return is_cut ? "[earlier output is left out]\n" + log : log;
}

std::string wait_for_jobs(const Arguments& arguments, const Invocation& invocation) {
    const std::chrono::seconds bound(arguments.integer("timeout-seconds", 0, longest_wait_seconds).value_or(30));
    const auto deadline = std::chrono::steady_clock::now() + bound;
    net::Fields query{{"ids", ids_in(arguments)}};
    Client client;
    for (int64_t polls = 0;; ++polls) {
        if (polls % 2 == 0) invocation.report_progress(polls);
        const auto progress = client.get<api::Progress>("/v1/progress", query);
        const auto left = std::chrono::ceil<Duration>(deadline - std::chrono::steady_clock::now());
        if (progress.unfinished == 0 || left <= 0s || invocation.abandoned.stop_requested()) return to_json(progress);
        query["wait"] = fmt::format("{}ms", std::min<Duration>(left, 1s).count());
    }
}

std::string list_results(const Arguments& arguments, const Invocation& /*invocation*/) {
    Client client;
    const auto key = arguments.value("sort");
    cli::ResultsSheet sheet(client, parse_ids(ids_in(arguments)), arguments.has("best") ? key : std::nullopt,
                            arguments.has("desc"));
    const auto listed = [&](auto&& rows) {
        if (key) rows.sort_by(*key, arguments.has("desc"));
        rows.keep_first(static_cast<size_t>(arguments.integer("limit", 1, most_rows).value_or(50)));
        return rows.json();
    };
    const Strings group_keys = split(arguments.value("group-by").value_or(""), ",");
    std::string reply = group_keys.empty() ? listed(sheet) : listed(cli::ResultGroups(sheet, group_keys));
    if (reply.size() > most_log_bytes)
        fail(Fault::too_large, "the results are too large for one reply; give a lower limit");
    return reply;
}

std::string cancel_jobs(const Arguments& arguments, const Invocation& /*invocation*/) {
    return Client().post("/v1/actions/cancel", to_compact_json(api::JobChange{ids_in(arguments)}));
}

std::string list_cards(const Arguments& /*arguments*/, const Invocation& /*invocation*/) {
    return Client().get("/v1/gpus");
}

std::vector<Parameter> submission_parameters() {
    std::vector<Parameter> parameters{
        {"command", Kind::list, R"(The program and its arguments, as in ["python", "train.py"])", true},
        {"key", Kind::text, "Any text; a later call with the same key returns the same jobs and queues no more"}};
    for (const Option& option : cli::submission_options()) {
        if (option.name == "stdin" || option.name == "dry-run") continue;
        if (option.value_name.empty()) {
            parameters.push_back({option.name, Kind::flag, std::string(option.help)});
        } else {
            parameters.push_back({option.name, option.repeats ? Kind::list : Kind::text,
                                  option.value_name + ": " + std::string(option.help)});
        }
    }
    return parameters;
}

}  // namespace

const std::vector<Tool>& tools() {
    static const Parameter id{"id", Kind::integer, "The job's id", true};
    static const Parameter ids{"ids", Kind::text, "Job ids, such as 7, 7-12, 3,7-9 or last", true};
    static const std::vector<Tool> all{
        {"submit",
         "Queue a command or a batch, and return its ids and whether it starts, waits or is held for a person's "
         "approval. It gets no GPU without gpus or vram. Sizes look like 10G, and durations like 1h30m.",
         submission_parameters(), submit_job<false>, false},
        {"dry_run", "Say whether and where a submission would start, and queue nothing.", submission_parameters(),
         submit_job<true>},
        {"list",
         "List unfinished and recent jobs, a batch as one row.",
         {{"all", Kind::flag, "Every job that is still kept"},
          {"state", Kind::text, "Only these states, such as queued,running"},
          {"user", Kind::text, "Only this user's"},
          {"search", Kind::text, "Only those with this in their name, project or command"},
          {"limit", Kind::integer, fmt::format("The most rows, up to {} (default 50)", most_rows)},
          {"from", Kind::integer, "The `next` of the previous reply, for the rows that follow"}},
         list_jobs},
        {"show", "Show a job's state, exit code, cards, measured use, attempts and notes.", {id}, show_job},
        {"why", "Explain why a job waits, worker by worker.", {id}, explain_job},
        {"logs",
         "Return the end of a job's output.",
         {id, {"lines", Kind::integer, "How many lines (default 100)"}},
         tail_log},
        {"wait",
         "Wait until the jobs have ended or the time is up. If `unfinished` is above 0, call it again; otherwise "
         "`exit_code` is 0 only if all succeeded.",
         {ids, {"timeout-seconds", Kind::integer, fmt::format("Up to {} (default 30)", longest_wait_seconds)}},
         wait_for_jobs},
        {"results",
         "Return the sweep values of jobs, and the JSON that each wrote to the file $BERTH_RESULTS.",
         {ids,
          {"sort", Kind::text, "A key; the least value comes first, and NaN last"},
          {"desc", Kind::flag, "The greatest value first"},
          {"best", Kind::flag, "Each job as it was at its best value of the sort key, not at its last"},
          {"group-by", Kind::text, "Keys with commas; a row for each combination, with means over its jobs"},
          {"limit", Kind::integer, fmt::format("The most rows, up to {} (default 50)", most_rows)}},
         list_results},
        {"cancel", "End jobs: SIGTERM, then SIGKILL after their grace.", {ids}, cancel_jobs, false},
        {"gpus",
         "List every card with its jobs, its use outside berth, its free room, its utilization and its health.",
         {},
         list_cards}};
    return all;
}

}  // namespace berth::mcp
