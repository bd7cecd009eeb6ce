#include <csignal>

#include "client/slurm/commands.h"
#include "client/slurm/job/own_server.h"
#include "client/slurm/job/signalling.h"
#include "client/slurm/listing.h"
#include "client/slurm/syntax/values.h"
#include "os/spawn.h"

namespace berth::slurm {
namespace {

constexpr OptionTable scancel_options =
    "account,A= batch,b clusters,M= ctld full,f hurry,H jobname= me name,n= nodelist,w= partition,p= qos,q= quiet,Q "
    "signal,s= state,t= user,u= verbose,v";

constexpr OptionTable refused_by_scancel = "admin-comment= cron,c interactive,i reservation,R= sibling= wckey=";

// The signal is sent from inside the job, so it reaches any worker.
bool signal_job(const Entry& entry, int signal, Recipients recipients) {
    if (!entry.job.pid)
        return complain("scancel", "error", fmt::format("job {} has not started yet", entry.id())), false;
    Strings argv{os::running_executable,
                 "exec",
                 std::to_string(entry.job.id),
                 "--",
                 os::running_executable,
                 "slurm",
                 "signal",
                 std::to_string(*entry.job.pid),
                 std::to_string(signal)};
    if (entry.submission.options) argv.push_back(std::to_string(static_cast<int>(recipients)));
    const os::CommandResult result = os::run_command(argv, os::own_environment(), "", 1min);
    if (!result.ok())
        complain("scancel", "error", fmt::format("Kill job error on job id {}: {}", entry.id(), result.complaint()));
    return result.ok();
}

// An unset variable in a script must not widen the choice to every job.
void refuse_empty_values(const Arguments& options) {
    for (const std::string name : {"jobs", "user", "name", "partition", "state", "nodelist", "account", "qos"}) {
        if (options.has(name) && split(join(options.values(name), ","), ", ").empty())
            fail(Fault::refused, "{} is empty, so nothing was cancelled", name == "jobs" ? "the job id" : "--" + name);
    }
}

}  // namespace

int scancel(const Strings& words) {
    Arguments options = parse_options(fmt::format("{} {}", scancel_options, refused_by_scancel), words);
    refuse_options(options, refused_by_scancel);
    if (!options.operands.empty()) options.options["jobs"] = options.operands;
    if (options.has("jobname")) options.options["name"] = options.values("jobname");
    refuse_empty_values(options);
    const int signal = options.parsed("signal", parse_signal).value_or(SIGKILL);
    const Recipients recipients = options.has("full")    ? Recipients::all
                                  : options.has("batch") ? Recipients::script
                                                         : Recipients::tasks;

    Client client;
    const api::ServerStatus server = connect_to_own_server(client);
    Filter filter = filter_from(client, options, server);
    const std::array choices{&filter.ids,    &filter.users, &filter.names,    &filter.partitions,
                             &filter.states, &filter.nodes, &filter.accounts, &filter.qualities};
    if (std::ranges::all_of(choices, &Strings::empty)) fail(Fault::refused, "No job identification provided");
    if (filter.ids.empty() && filter.users.empty()) filter.users = {server.user};
    filter.names = options.values("name");  // a comma is a part of it
    // A job that was lost may yet come back, unless it is cancelled.
    if (filter.states.empty()) filter.states = filter.ids.empty() ? Strings{"PD", "R"} : Strings{"PD", "R", "NF", "CA"};
    IdRanges cancelled;
    int exit_code = 0;
    each_entry(client, filter, [&](const Entry& entry) {
        if (signal == SIGKILL) std::ranges::copy(entry.ids, std::back_inserter(cancelled));
        if (signal != SIGKILL && entry.job.state == JobState::running && !signal_job(entry, signal, recipients))
            exit_code = 1;
    });
    try {
        if (!cancelled.empty()) act_on(client, api::JobAction::cancel, {}, normalised(std::move(cancelled)));
    } catch (const Error& error) {
        if (error.fault() != Fault::nothing_to_change) throw;  // they have ended meanwhile
    }
    return exit_code;
}

}  // namespace berth::slurm
