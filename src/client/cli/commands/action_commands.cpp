#include <unistd.h>

#include "client/choice.h"
#include "client/cli/commands/commands.h"
#include "client/client.h"
#include "client/flags/choice.h"
#include "client/flags/search.h"
#include "client/flags/submission.h"
#include "client/submit.h"
#include "client/terminal/terminal.h"
#include "os/files.h"
#include "os/git.h"
#include "os/machine.h"

namespace berth::cli {
namespace {

using api::JobAction;

// Most jobs stop at once, and the next command should then see them ended.
void await_briefly(Client& client, const std::string& ids) {
    constexpr size_t longest_query = 8192;
    if (ids.empty() || ids.size() > longest_query) return;
    // The cancel has worked, even if a server that is busy or cannot use its disk does not answer this.
    const net::HttpResponse response =
        client.exchange({.path = "/v1/progress", .query = {{"ids", ids}, {"wait", "1s"}}});
    if (response.status != 200) return;
    const auto progress = from_json<api::Progress>(response.body);
    if (progress.unfinished == 0) return;
    say(fmt::format("{} still stopping; SIGKILL follows once the grace is over", counted(progress.unfinished, "job")));
}

// With --snapshot it first freezes the checkout that the job is from, wherever the user is now.
template <class Request>
api::Changed post_with_code(Client& client, const std::string& path, Request request, const api::JobView& job) {
    const os::Path checkout = job.checkout.value_or(RawText{job.cwd}).bytes;
    if (!os::exists(checkout))
        fail(Fault::refused, "--snapshot: job {} is from {}, which is not on this machine", job.id, checkout.string());
    Strings warnings;
    const auto send = [&](const snapshot::FrozenCode& code) {
        request.code = {code.snapshot(), os::checked_out_commit(checkout)};
        warnings = code.warnings();
        return client.post(path, to_compact_json(request));
    };
    auto changed = from_json<api::Changed>(send_with_code(client, checkout, request.dry_run, [](bool) {}, send));
    changed.warnings.insert(changed.warnings.begin(), warnings.begin(), warnings.end());
    return changed;
}

api::JobView first_job_of(Client& client, const std::string& ids) {
    const auto jobs = client.get<std::vector<api::JobView>>(
        "/v1/jobs", {{"ids", in_portions(parse_ids(ids)).front()}, {"limit", "1"}, {"estimates", "false"}});
    if (jobs.empty()) fail(Fault::no_such_job, "no record of {}", name_jobs(parse_ids(ids)));
    return jobs.front();
}

// It is for `retry` and `rerun`, whose users have often just mended something.
template <class Request>
api::Changed queue_again(Client& client, const Arguments& arguments, const std::string& path, const Request& request) {
    constexpr bool is_retry = std::is_same_v<Request, api::JobChange>;
    if (arguments.has("snapshot")) {
        client.require_own_revision();
        const api::JobView job = first_job_of(client, request.ids);
        if (job.snapshot || !is_retry) return post_with_code(client, path, request, job);
        fail(Fault::usage, "job {} has no snapshot of yours, so a plain retry runs the checkout as it is now", job.id);
    }
    auto changed = from_json<api::Changed>(client.post(path, to_compact_json(request)));
    if (changed.count == 0) return changed;
    const JobId first = parse_ids(is_retry ? changed.ids : request.ids).front().first;
    if (auto warning = warning_on_frozen_code(client, first)) changed.warnings.push_back(std::move(*warning));
    return changed;
}

int send_change(const Arguments& arguments, JobAction action, const api::JobChange& change) {
    Client client;
    // An older server would pass over these, and so do for real what was only to be tried.
    if (change.dry_run || change.lock) client.require_own_revision();
    const std::string path = "/v1/actions/" + code_of(action);
    const auto changed = action == JobAction::retry
                             ? queue_again(client, arguments, path, change)
                             : from_json<api::Changed>(client.post(path, to_compact_json(change)));
    if (action == JobAction::cancel && !change.dry_run) await_briefly(client, changed.ids);
    for (const auto& warning : changed.warnings) warn(warning);
    if (arguments.has("json")) return print(to_json(changed) + "\n"), 0;
    if (changed.count > 0)
        print(fmt::format("{}{}: {}\n", change.dry_run ? "would be " : "", api::past_tense(action),
                          name_jobs(parse_ids(changed.ids))));
    return 0;
}

template <JobAction Action>
int change_jobs(const Arguments& given) {
    if (given.has("all") && !given.operands.empty()) fail(Fault::usage, "give either ids or --all");
    Arguments arguments = given;
    const Strings settable = Action == JobAction::edit    ? Strings{"name", "project"}
                             : Action == JobAction::retry ? Strings{"project"}
                                                          : Strings();
    const Arguments choice = split_off_choice(arguments, settable);
    api::JobChange change{.reason = arguments.value("reason").value_or(""),
                          .resources = resources_from(arguments),
                          .name = arguments.value("name"),
                          .dependants = arguments.has("dependants"),
                          .lock = arguments.has("lock"),
                          .dry_run = arguments.has("dry-run")};
    if (const auto most = arguments.integer("max-running", 0, INT32_MAX)) change.max_running = static_cast<int>(*most);
    constexpr bool is_verdict = Action == JobAction::approve || Action == JobAction::reject;
    change.ids = choice.has("all") && choice.options.size() == 1
                     ? "mine"
                     : format_ids(chosen_ids(choice, is_verdict ? Among::everyones : Among::recent));
    return send_change(arguments, Action, change);
}

int remove_jobs(const Arguments& arguments) {
    api::JobChange change{.older = arguments.parsed("older", parse_duration), .dry_run = arguments.has("dry-run")};
    refuse_empty_choices(arguments);
    if (change.older && arguments.operands.empty() && choice_query(arguments).empty()) {
        Client client;
        change.ids = format_ids(ids_matching(client, {{"mine", "true"}, {"all", "true"}}));
        if (change.ids.empty()) return print(arguments.has("json") ? to_json(api::Changed{}) + "\n" : ""), 0;
    } else {
        change.ids = format_ids(chosen_ids(arguments, Among::all_kept));
    }
    return send_change(arguments, JobAction::rm, change);
}

int keep_jobs(const Arguments& arguments) {
    return send_change(arguments, arguments.has("off") ? JobAction::unkeep : JobAction::keep,
                       {format_ids(chosen_ids(arguments, Among::all_kept))});
}

int rerun(const Arguments& given) {
    Arguments arguments = given;
    const Arguments choice = split_off_choice(arguments, {"name", "project"});
    api::RerunRequest request{.resources = resources_from(arguments),
                              .key = os::random_hex(12),
                              .name = arguments.value("name"),
                              .session = own_session(),
                              .dry_run = arguments.has("dry-run"),
                              .dependants = arguments.has("dependants"),
                              .resume = arguments.has("resume")};
    for (const std::string& setting : arguments.values("set")) {
        const size_t equals = setting.find('=');
        if (equals == std::string::npos || split(setting.substr(equals + 1), ",").empty())
            fail(Fault::usage, "--set takes KEY=VALUE, as in lr=0.01");
        const SweepAxis axis = parse_sweep(setting);
        if (axis.values.size() > 1)
            fail(Fault::usage, "--set takes one value, and '{}' has a comma; repeat --set for another key", setting);
        if (!request.set.emplace(axis.key, axis.values.front()).second)
            fail(Fault::usage, "--set gives {} twice, but it takes one value for each key; --sweep takes several",
                 axis.key);
    }
    for (const std::string& word : arguments.passed_on) request.arguments.push_back({word});
    request.ids = format_ids(chosen_ids(choice));
    Client client;
    client.require_own_revision();
    static_cast<SweepRequest&>(request) = sweep_request_from(arguments, [&] {
        std::set<std::string> keys = keys_in(join(arguments.passed_on, "\n"));
        const api::JobView first = first_job_of(client, request.ids);
        for (const auto& [key, value] : first.sweep) keys.insert(key);
        return keys;
    });
    static_cast<api::PruneRequest&>(request) = prune_request_from(arguments);
    const api::Changed queued = queue_again(client, arguments, "/v1/reruns", request);
    for (const auto& warning : queued.warnings) warn(warning);
    tell_seed(request, request.key);
    const std::string text = request.dry_run ? "would be run again: " + name_jobs(parse_ids(queued.ids)) : queued.ids;
    print((arguments.has("json") ? to_json(queued) : text) + "\n");
    return 0;
}

// A command's own flags come before the many that change a request.
std::vector<Option> with_request(std::vector<Option> options) {
    options.push_back(json_option());
    for (Option& option : resource_options()) {
        if (option.name == "project") option.help = "With ids, the new project; without, it chooses the jobs";
        options.push_back(std::move(option));
    }
    return with_choice(std::move(options));
}

}  // namespace

Commands action_commands() {
    const Option all{"all", "", "All of your own jobs"};
    const Option reason{"reason", "TEXT", "What `why` and `show` say about it"};
    const Option dry_run{"dry-run", "", "Say which jobs that would be, and change nothing"};
    const Option name{"name", "TEXT", "With ids, the new name; without, it chooses the jobs"};
    const Option snapshot{"snapshot", "", "Run the checkout as it is now, and not the code that was frozen"};
    std::vector<Option> rerun_options{
        {.name = "set", .value_name = "KEY=VALUE", .help = "Change a sweep value; may be repeated", .repeats = true},
        {"resume", "", "Start with a copy of the old job's checkpoint directory"},
        snapshot,
        {"dependants", "", "Also all the jobs that ran after them"},
        name,
        dry_run,
        {"count", "N", "The number of draws of --sample", 0, "Searching"}};
    std::ranges::move(search_options(), std::back_inserter(rerun_options));
    return {{"cancel", "[IDS...]", "End jobs: SIGTERM, then SIGKILL after their grace",
             with_wide_choice({all, reason, dry_run, json_option()}),
             "berth cancel 3,7-9\nberth cancel --host box2 --dry-run", change_jobs<JobAction::cancel>},
            {"hold", "[IDS...]", "Keep queued jobs from starting",
             with_wide_choice({all, reason, {"lock", "", "For admins: only an admin may release them"}, json_option()}),
             "berth hold 7-12", change_jobs<JobAction::hold>},
            {"release", "[IDS...]", "Let held jobs start", with_wide_choice({all, json_option()}), "berth release 7-12",
             change_jobs<JobAction::release>},
            {"retry", "[IDS...]", "Queue failed or cancelled jobs again, under the same ids",
             with_request({{"dependants", "", "Also the jobs that their failure cancelled"}, snapshot}),
             "berth retry 7-12\nberth retry 9 --snapshot --time 4h", change_jobs<JobAction::retry>},
            {"requeue", "[IDS...]", "Stop running jobs as cancel does, and queue them again",
             with_wide_choice({json_option()}), "berth requeue 7", change_jobs<JobAction::requeue>},
            {"rerun", "[IDS...] [-- ARGS...]", "Queue new jobs like these", with_request(std::move(rerun_options)),
             "berth rerun 7 --sweep seed=4,5,6\nberth rerun 7 --resume --time 4h -- --epochs 50\nberth rerun 7-12 "
             "--snapshot --dependants",
             rerun},
            {"edit", "[IDS...]", "Change the request of jobs that wait, or the --time of those that run",
             with_request({name, {"max-running", "N", "How many of the batch may run at once; 0 is no limit"}}),
             "berth edit 7 --time 2h --vram 20G\nberth edit 7 --time none --vram 0 --devices any",
             change_jobs<JobAction::edit>},
            {"rm", "[IDS...]", "Remove ended jobs, with their logs, checkpoints and workspaces",
             with_choice({{"older", "DURATION", "Those that ended longer ago than this"}, dry_run, json_option()}),
             "berth rm 7-12\nberth rm --older 7d", remove_jobs},
            {"keep", "[IDS...]", "Keep jobs and their files for good, whatever keep_for says",
             with_choice({{"off", "", "Take that back"}, json_option()}), "berth keep 9", keep_jobs},
            {"approve", "[IDS...]", "Let jobs that an approval rule holds start",
             with_choice({{"time", "DURATION", "Instead, grant a running job this longer limit"}, json_option()}),
             "berth approve 7", change_jobs<JobAction::approve>},
            {"reject", "[IDS...]", "Turn down jobs that an approval rule holds",
             with_choice({{"reason", "TEXT", "What their owner is told"}, json_option()}),
             "berth reject 7 --reason 'use the cluster'", change_jobs<JobAction::reject>}};
}

}  // namespace berth::cli
