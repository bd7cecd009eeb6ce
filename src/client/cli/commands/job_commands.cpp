#include <unistd.h>

#include "client/choice.h"
#include "client/cli/commands/commands.h"
#include "client/flags/choice.h"
#include "client/render/job_output.h"
#include "client/render/job_text.h"
#include "client/render/merged_logs.h"

namespace berth::cli {
namespace {

constexpr int64_t rows_without_all = 200;
constexpr size_t rows_in_a_table = 5000;

// Joins pages, each a JSON array, into one, without holding them all.
class JsonArray {
public:
    void add_page(std::string_view page) { add(page.substr(1, page.size() - 2)); }
    void add(std::string_view items) {
        if (!items.empty()) print(fmt::format("{}{}", std::exchange(is_open_, true) ? "," : "[", items));
    }
    void close() const { print(is_open_ ? "]\n" : "[]\n"); }

private:
    bool is_open_ = false;
};

// One job gives a JSON object, and several an array.
int print_each(const Arguments& arguments, Estimates estimates,
               const std::function<std::string(Client&, const api::JobView&)>& render) {
    const IdRanges ids = arguments.ids();
    const bool as_array = arguments.has("json") && count_ids(ids) > 1;
    Client client;
    JsonArray array;
    client.each_job(
        ids,
        [&](const api::JobView& job) {
            const std::string text = render(client, job);
            if (as_array) return array.add(text);
            print(arguments.has("json") ? text + "\n" : (job.id == ids.front().first ? "" : "\n") + text);
        },
        estimates);
    if (as_array) array.close();
    return 0;
}

net::Fields list_query(const Arguments& arguments) {
    net::Fields query = choice_query(arguments);
    if (arguments.has("all")) query["all"] = "true";
    if (const auto since = arguments.parsed("since", parse_duration)) {
        if (arguments.has("all") || !arguments.operands.empty())
            fail(Fault::usage, "--since goes with neither --all nor ids");
        query["since"] = fmt::format("{}ms", since->count());
    }
    if (const auto words = arguments.value("search")) query["search"] = *words;
    if (!arguments.operands.empty()) query["ids"] = format_ids(arguments.ids());
    return query;
}

int list(const Arguments& arguments) {
    net::Fields query = list_query(arguments);
    Client client;
    // An older server would pass over `host`, and so list the jobs of every worker.
    if (query.contains("host")) client.require_own_revision();
    if (arguments.has("json")) {
        JsonArray array;
        client.each_page("/v1/jobs", query, [&](const std::string& page) { array.add_page(page); });
        array.close();
        return 0;
    }
    api::QueueView queue;
    int64_t printed = 0;
    // A table is as wide as its widest cell, so it is held back; but not at the cost of a million jobs' memory.
    const auto print_rows_from = [&](size_t least) {
        if (queue.rows.size() < least) return;
        printed += std::ssize(queue.rows);
        queue_table(std::exchange(queue.rows, {}), queue.shared).print();
    };
    if (query.contains("ids")) {
        queue.shared = client.status().shared;
        client.each_page("/v1/jobs", query, [&](const std::string& page) {
            for (const auto& job : from_json<std::vector<api::JobView>>(page)) queue.rows.push_back(api::row_of(job));
            print_rows_from(rows_in_a_table);
        });
    }
    const bool is_plain = query.empty();
    if (is_plain) query["limit"] = std::to_string(rows_without_all);
    for (bool more = !query.contains("ids"); more; more = queue.next && !is_plain) {
        print_rows_from(rows_in_a_table);
        auto page = client.get<api::QueueView>("/v1/queue", query);
        std::ranges::move(page.rows, std::back_inserter(queue.rows));
        queue.next = page.next;
        queue.shared = page.shared;
        queue.hides_older = queue.hides_older || page.hides_older;
        query["from"] = std::to_string(page.next.value_or(0));
    }
    print_rows_from(1);
    if (printed == 0) print(fmt::format("{}\n", is_plain ? empty_queue_notice : "No such jobs."));
    if (queue.hides_older && !queue.next && !arguments.has("since"))
        say("older jobs are left out; `berth ls --all` lists them");
    if (queue.next) say(fmt::format("more follow, from job {}; `berth ls --all` lists them", *queue.next));
    return 0;
}

int show(const Arguments& arguments) {
    return print_each(arguments, Estimates::fresh, [&](Client& client, const api::JobView& job) {
        if (!arguments.has("env")) return arguments.has("json") ? to_json(job) : format_job(job);
        const std::string body = client.get(job_path(job.id, "/environment"));
        std::string text = arguments.has("json") ? to_json(job) : format_job(job) + "environment\n";
        if (arguments.has("json")) return text.insert(text.size() - 1, ",\"environment\":" + body);
        for (const RawText& entry : from_json<std::vector<RawText>>(body)) text += printable(entry.bytes) + "\n";
        return text;
    });
}

int why(const Arguments& arguments) {
    return print_each(arguments, Estimates::at_hand, [&](Client& client, const api::JobView& job) {
        const std::string body = client.get(job_path(job.id, "/why"));
        return arguments.has("json") ? body : format_why(fmt::format("job {}", job.id), from_json<Why>(body));
    });
}

std::optional<int> parse_rank_or_all(std::string_view text) {
    if (equal_ignoring_case(trim(text), "all")) return std::nullopt;
    return static_cast<int>(parse_integer(text, 0, most_nodes - 1));
}

int logs(const Arguments& arguments) {
    const auto tail = arguments.integer("tail", 0, INT64_MAX);
    const auto rank = arguments.parsed("node", parse_rank_or_all).value_or(0);
    const IdRanges ids = chosen_ids(arguments);
    Client client;
    if (!rank || arguments.has("prefix") ||
        (arguments.has("follow") && count_ids(ids) > 1 && is_terminal(STDOUT_FILENO)))
        return print_merged_logs(client, ids, tail, rank, arguments.has("follow")), 0;
    client.each_job(ids, [&](const api::JobView& job) {
        if (count_ids(ids) > 1) say(fmt::format("job {}:", job.id));
        if (job.attempts == 0) say(fmt::format("job {} has not run: {}", job.id, job.summary));
        if (arguments.has("follow")) client.be_patient();
        copy_log({client, job.id, tail, *rank}, arguments.has("follow"));
    });
    return 0;
}

std::string progress_bar(const api::Progress& progress) {
    constexpr int64_t width = 30;
    const int64_t done = progress.total - progress.unfinished;
    std::string bar;
    for (int64_t i = 0; i < width; ++i) {
        bar += i < scale(done, width, progress.total) ? (uses_unicode() ? "█" : "#") : (uses_unicode() ? "·" : ".");
    }
    return fmt::format("\r[{}] {}/{} ended", bar, done, progress.total);
}

IdRanges ids_to_await(const Arguments& arguments) {
    if (arguments.has("all") && !arguments.operands.empty()) fail(Fault::usage, "give either ids or --all");
    refuse_empty_choices(arguments);
    if (!arguments.has("all") || !choice_query(arguments).empty()) return chosen_ids(arguments);
    Client client;
    return ids_matching(client, {{"mine", "true"}, {"state", "queued,held,running"}});
}

int wait(const Arguments& arguments) {
    const IdRanges ids = ids_to_await(arguments);
    const bool draws = is_terminal(STDERR_FILENO) && !ids.empty();
    const auto clear_line = [&] { print_to(STDERR_FILENO, draws ? "\r\x1b[K" : ""); };
    std::string last_message;
    Client client;
    const Awaiting awaiting{draws ? 250ms : 2s, arguments.has("started"), arguments.parsed("timeout", parse_duration)};
    if (awaiting.only_starts) client.require_own_revision();
    const api::Progress end = await_jobs(client, ids, awaiting, [&](const api::Progress& progress) {
        if (std::exchange(last_message, progress.message) != progress.message && !progress.message.empty()) {
            clear_line();
            warn(progress.message);
        }
        if (draws) print_to(STDERR_FILENO, progress_bar(progress));
    });
    if (draws) print_to(STDERR_FILENO, progress_bar(end) + "\n");
    if (arguments.has("json")) print(to_json(end) + "\n");
    if (end.exit_code) return report_end(end);
    say(fmt::format("gave up waiting after {}; the jobs are left alone", format_duration(awaiting.timeout.value())));
    return 124;
}

int events(const Arguments& arguments) {
    net::Fields query;
    if (const auto job = arguments.parsed("job", resolve_ids)) query["job"] = format_ids(*job);
    if (const auto tail = arguments.integer("tail", 0, INT32_MAX)) query["tail"] = std::to_string(*tail);
    const bool as_array = arguments.has("json") && !arguments.has("follow");
    Client client;
    JsonArray array;
    const auto take = [&](const std::string& page) {
        if (as_array) return array.add_page(page);
        std::string text;
        for (const Event& event : from_json<std::vector<Event>>(page)) {
            const std::string jobs =
                event.first_id ? name_jobs({{*event.first_id, event.last_id.value_or(0)}}) + " " : "";
            const std::string line = fmt::format("{}  {}{}{}{}", format_local_time(event.at), jobs, event.kind,
                                                 event.actor.empty() ? "" : " by " + event.actor,
                                                 event.detail.empty() ? "" : ": " + event.detail);
            text += (arguments.has("json") ? to_json(event) : printable(line)) + "\n";
        }
        print(text);
    };
    if (!arguments.has("follow")) client.each_page("/v1/events", query, take);
    if (as_array) array.close();
    while (arguments.has("follow")) {
        const net::HttpResponse page = client.send({.path = "/v1/events", .query = query});
        take(page.body);
        client.be_patient();
        query.erase("tail");
        query["from"] = page.header(api::next_header);
        query["wait"] = "50s";
    }
    return 0;
}

}  // namespace

Commands job_commands() {
    return {
        {"ls", "[IDS...]", "List unfinished and recent jobs; with ids, each job of a batch",
         with_wide_choice(
             {{"all", "", "Every job that is still kept", 'a'},
              {"since", "DURATION", "Those that are unfinished, or ended within this time"},

              {"search", "TEXT",
               "Only those with these words in their name, project or command, or with a sweep value such as lr=0.3"},
              json_option()}),
         "berth ls\nberth ls 7-12 --state failed", list},
        {"show",
         "IDS...",
         "Show all that is known of a job",
         {{"env", "", "Also its environment, as submitted"}, json_option()},
         "berth show 7",
         show},
        {"why", "IDS...", "Say why a job waits, worker by worker", {json_option()}, "berth why 7", why},
        {"logs", "[IDS...]", "Print a job's output",
         with_choice({{"follow", "", "Go on until the job ends", 'f'},
                      {"tail", "N", "Start at the last N lines", 'n'},
                      {"node", "RANK", "Of a job with --nodes, that rank's, or all (default 0)"},
                      {"prefix", "", "Put the id before each line; with -f, follow all the jobs at once"}}),
         "berth logs 7 -f --tail 20\nberth logs last -f --prefix", logs},
        {"wait", "[IDS...]", "Wait for jobs to end, and exit with the first failure's code",
         with_choice({{"all", "", "All of your own jobs that are unfinished now"},
                      {"started", "", "Wait only until they have started"},
                      {"timeout", "DURATION", "Give up after this long, with exit code 124; the jobs go on"},
                      json_option()}),
         "berth wait 7-12\nberth wait 7 --started --timeout 10m", wait, true},
        {"events",
         "",
         "Print the record of who did what, and of each state change",
         {{"follow", "", "Go on as more happens; with --json, one object a line", 'f'},
          {"job", "IDS", "Only those of these jobs"},
          {"tail", "N", "Start at the last N events", 'n'},
          json_option()},
         "berth events --job 7",
         events}};
}

}  // namespace berth::cli
