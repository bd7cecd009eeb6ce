#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/flags/submission.h"
#include "client/client.h"
#include "os/machine.h"
#include "terminal/terminal.h"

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

template <JobAction Action>
int change_jobs(const Arguments& arguments) {
    if (arguments.has("all") && !arguments.operands.empty()) fail(Fault::usage, "give either ids or --all");
    const api::JobChange change{arguments.has("all") ? "mine" : format_ids(arguments.ids()),
                                arguments.value("reason").value_or(""), resources_from(arguments)};
    Client client;
    const std::string body = client.post("/v1/actions/" + code_of(Action), to_compact_json(change));
    const auto changed = from_json<api::Changed>(body);
    if (Action == JobAction::cancel) await_briefly(client, changed.ids);
    for (const auto& warning : changed.warnings) warn(warning);
    if (arguments.has("json")) return print(body + "\n"), 0;
    constexpr std::array past{"cancelled", "held", "released", "queued again", "edited", "approved", "rejected"};
    if (changed.count > 0)
        print(fmt::format("{}: {}\n", past[static_cast<size_t>(Action)], name_jobs(parse_ids(changed.ids))));
    return 0;
}

int rerun(const Arguments& arguments) {
    const api::RerunRequest request{format_ids(arguments.ids()), resources_from(arguments), os::random_hex(12)};
    const std::string body = Client().post("/v1/reruns", to_compact_json(request));
    const auto queued = from_json<api::Changed>(body);
    for (const auto& warning : queued.warnings) warn(warning);
    print((arguments.has("json") ? body : queued.ids) + "\n");
    return 0;
}

}  // namespace

Commands action_commands() {
    const Option all{"all", "", "All of your own jobs"};
    std::vector<Option> edit_options = resource_options();
    edit_options.push_back(json_option());
    return {{"cancel",
             "[IDS...]",
             "End jobs: SIGTERM, then SIGKILL after their grace",
             {all, json_option()},
             "berth cancel 3,7-9",
             change_jobs<JobAction::cancel>},
            {"hold",
             "[IDS...]",
             "Keep queued jobs from starting",
             {all, json_option()},
             "berth hold 7-12",
             change_jobs<JobAction::hold>},
            {"release",
             "[IDS...]",
             "Let held jobs start",
             {all, json_option()},
             "berth release 7-12",
             change_jobs<JobAction::release>},
            {"retry", "IDS...", "Queue failed or cancelled jobs again, under the same ids", edit_options,
             "berth retry 7-12\nberth retry 9 --time 4h", change_jobs<JobAction::retry>},
            {"rerun", "IDS...", "Queue new jobs like these, with fresh checkpoint directories", edit_options,
             "berth rerun 7\nberth rerun 7-12 --time 4h", rerun},
            {"edit", "IDS...", "Change the request of jobs that have not started", edit_options,
             "berth edit 7 --time 2h --vram 20G\nberth edit 7 --time none --vram 0 --devices any",
             change_jobs<JobAction::edit>},
            {"approve",
             "IDS...",
             "Let jobs that an approval rule holds start",
             {json_option()},
             "berth approve 7",
             change_jobs<JobAction::approve>},
            {"reject",
             "IDS...",
             "Turn down jobs that an approval rule holds",
             {{"reason", "TEXT", "What their owner is told"}, json_option()},
             "berth reject 7 --reason 'use the cluster'",
             change_jobs<JobAction::reject>}};
}

}  // namespace berth::cli
