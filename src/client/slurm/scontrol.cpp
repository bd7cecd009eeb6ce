#include <csignal>

#include "client/slurm/commands.h"
#include "client/slurm/job/own_server.h"
#include "client/slurm/listing.h"
#include "client/slurm/nodes.h"
#include "client/slurm/syntax/file_pattern.h"
#include "client/slurm/syntax/host_list.h"
#include "client/slurm/syntax/values.h"
#include "client/terminal/terminal.h"
#include "os/files.h"
#include "os/users.h"

namespace berth::slurm {
namespace {

using api::JobAction;

// The line of a record that it is on does not matter to those who read it by its keys.
void print_record(const Strings& lines, const Arguments& options) {
    Strings safe;
    for (const std::string& line : lines) safe.push_back(printable(line));
    print(options.has("oneliner") ? join(safe, " ") + '\n' : join(safe, "\n   ") + "\n\n");
}

std::string file_of(const Entry& entry, const std::string& pattern) {
    os::Environment variables{{"SLURM_JOB_ID", std::to_string(entry.submission.slurm_ids.to_slurm(entry.job.id))},
                              {"SLURM_JOB_NAME", entry.name()},
                              {"SLURM_JOB_USER", entry.job.user}};
    if (entry.submission.array) variables["SLURM_ARRAY_JOB_ID"] = std::to_string(entry.submission.id());
    if (entry.submission.array && count_ids(entry.ids) == 1) variables["SLURM_ARRAY_TASK_ID"] = entry.task_ids();
    return os::Path(entry.job.cwd) / fill_file_pattern(pattern, variables);
}

Strings job_record(const Entry& entry) {
    const api::JobView& job = entry.job;
    const auto or_null = [&](const char* name) { return entry.option(name).value_or("(null)"); };
    const auto moment = [](const std::optional<Time>& time) { return time ? format_moment(*time) : "Unknown"; };
    const auto end =
        job.ended_at || !job.started_at || !job.time_limit ? job.ended_at : *job.started_at + *job.time_limit;
    const std::string array =
        entry.submission.array ? fmt::format("ArrayJobId={} ArrayTaskId={} ", entry.submission.id(), entry.task_ids())
                               : "";
    const std::string out =
        entry.submission.options
            ? file_of(entry, entry.option("output").value_or(default_output(entry.option("array").has_value())))
            : job.log_path.value_or("(null)");
    return {fmt::format("JobId={} {}JobName={}", entry.raw_id(), array, entry.name()),
            fmt::format("UserId={}({})", job.user, os::find_account(job.user).value_or(os::Account{.uid = 65534}).uid),
            fmt::format("Priority={} Account={} QOS={}", job.priority, or_null("account"), or_null("qos")),
            fmt::format("JobState={} Reason={} Dependency={}", entry.state().name, entry.reason(), entry.dependency()),
            fmt::format("Requeue={} Restarts={} BatchFlag=1 ExitCode={}", entry.option("no-requeue") ? 0 : 1,
                        std::max(0, job.attempts - 1), entry.exit_code()),
            fmt::format("RunTime={} TimeLimit={}", format_elapsed(entry.elapsed(), true),
                        job.time_limit ? format_elapsed(*job.time_limit, true) : "UNLIMITED"),
            "SubmitTime=" + format_moment(job.submitted_at),
            fmt::format("StartTime={} EndTime={}", moment(job.started_at), moment(end)),
            "Partition=" + entry.partition(),
            "NodeList=" + unless_empty(entry.node_list()).value_or("(null)"),
            "BatchHost=" + job.worker.value_or("(null)"),
            fmt::format("NumNodes={} NumCPUs={} CPUs/Task={}", job.num_nodes, entry.cpus(),
                        entry.option("cpus-per-task").value_or("1")),
            "MinMemoryNode=" + format_memory(job.request.mem_bytes),
            "Command=" + (join(entry.submission.options ? entry.submission.options->operands : job.command, " ")),
            "WorkDir=" + job.cwd,
            "Comment=" + or_null("comment"),
            "StdErr=" + (entry.option("error") ? file_of(entry, or_null("error")) : out),
            "StdIn=" + (entry.option("input") ? file_of(entry, or_null("input")) : "/dev/null"),
            "StdOut=" + out};
}

NamedJobs known_jobs(Client& client, const std::string& id) {
    auto jobs = find_jobs(client, id, BareId::own_task);
    if (!jobs) fail(Fault::refused, "Invalid job id specified for job {}", id);
    return std::move(*jobs);
}

int show_hosts(const std::string& entity, const Strings& names) {
    std::string list = names.empty() ? os::variable("SLURM_JOB_NODELIST") : names[0];
    if (entity != "hostnames" && list.starts_with('/')) list = os::read_file(list).value_or("");
    Strings hosts = expand_host_list(list);
    if (hosts.empty()) complain("scontrol", "error", "host list is empty");
    if (entity == "hostlistsorted")
        std::ranges::sort(hosts, {}, [](const std::string& name) { return std::pair(name.size(), name); });
    if (entity != "hostnames" && !hosts.empty()) hosts = {compress_host_list(hosts)};
    for (const std::string& host : hosts) print(printable(host) + '\n');
    return 0;
}

void show_partitions(const std::vector<Node>& nodes, const Strings& wanted, const Arguments& options) {
    std::map<std::string, std::pair<Strings, int64_t>> names_and_cpus;
    for (const Node& node : nodes) {
        for (const std::string& partition : node.partitions) {
            if (!wanted.empty() && partition != wanted.front()) continue;
            names_and_cpus[partition].first.push_back(node.name);
            names_and_cpus[partition].second += node.cpus;
        }
    }
    if (!wanted.empty() && names_and_cpus.empty()) fail(Fault::refused, "Partition {} not found", wanted.front());
    for (const auto& [partition, members] : names_and_cpus) {
        print_record({"PartitionName=" + partition, partition == default_partition ? "Default=YES" : "Default=NO",
                      "MaxTime=UNLIMITED", "Nodes=" + compress_host_list(members.first),
                      fmt::format("State=UP TotalCPUs={} TotalNodes={}", members.second, members.first.size())},
                     options);
    }
}

void show_config(const api::ServerStatus& server) {
    print(fmt::format("Configuration data as of {}\n", format_moment(wall_clock())));
    const std::map<std::string, std::string> settings{
        {"ClusterName", "berth"},
        {"MaxArraySize", std::to_string(largest_batch)},
        {"MinJobAge", fmt::format("{} sec", ended_jobs_are_shown_for / 1s)},
        {"SlurmctldHost[0]", printable(server.host)}};
    for (const auto& [key, value] : settings) print(fmt::format("{:23} = {}\n", key, value));
}

int show(const Arguments& options, Strings words) {
    if (words.empty()) fail(Fault::refused, "too few arguments for keyword:show");
    const Strings first = split(words[0], "=");
    const std::string entity = first.empty() ? "" : lower(first[0]);
    words.erase(words.begin());
    if (first.size() > 1) words.insert(words.begin(), first[1]);
    if (entity.starts_with("hostn") || entity.starts_with("hostl"))
        return show_hosts(entity.starts_with("hostn") ? "hostnames" : entity, words);
    if (!os::matches_any(entity, {"job*", "node*", "part*", "conf*"}))
        fail(Fault::refused, "berth has no '{}' to show; it has job, node, partition, config, hostnames and hostlist",
             entity);
    Client client;
    const api::ServerStatus server = connect_to_own_server(client);
    if (entity.starts_with("conf")) return show_config(server), 0;
    if (entity.starts_with("part")) return show_partitions(list_nodes(client), words, options), 0;
    const auto print_job = [&](const Entry& entry) { print_record(job_record(entry), options); };
    if (entity.starts_with("job")) {
        words.empty() ? void(each_entry(client, {}, print_job))
                      : each_entry_of(client, known_jobs(client, words[0]), print_job);
        return 0;
    }
    const std::vector<Node> nodes = list_nodes(client);
    const Strings wanted = workers_in(client, join(words, ","));
    for (const std::string& name : wanted) {
        if (std::ranges::count(nodes, name, &Node::name) == 0) fail(Fault::refused, "Node {} not found", name);
    }
    for (const Node& node : nodes) {
        if (words.empty() || contains(wanted, node.name)) print_record(node.record(), options);
    }
    return 0;
}

void requeue(Client& client, const NamedJobs& jobs) {
    if (jobs.submission.options && jobs.submission.options->has("no-requeue"))
        fail(Fault::refused, "Requested operation is presently disabled, since the job has --no-requeue");
    // A job that asks this for itself is stopped before the answer comes, and must not take that for a failure.
    (void)std::signal(SIGTERM, SIG_IGN);
    IdRanges running;
    IdRanges ended;
    each_entry_of(client, jobs, [&](const Entry& entry) {
        if (entry.job.state == JobState::running || has_ended(entry.job.state))
            (has_ended(entry.job.state) ? ended : running).push_back(entry.ids.front());
    });
    if (running.empty() && ended.empty()) fail(Fault::refused, "Job is pending execution");
    // `retry` takes a job that has succeeded only by itself.
    for (const IdRange job : ended) act_on(client, JobAction::retry, {}, {job});
    if (!running.empty()) act_on(client, JobAction::requeue, {}, normalised(std::move(running)));
}

std::string changed_time_limit(const std::string& text, const api::JobView& job) {
    const bool is_relative = text.starts_with('+') || (text.starts_with('-') && text != "-1");
    auto limit = parse_time_limit(text.substr(is_relative ? 1 : 0));
    if (is_relative && !job.time_limit) fail(Fault::refused, "the job has no time limit to add to");
    if (is_relative) limit = *job.time_limit + (text.starts_with('+') ? 1 : -1) * limit.value_or(0s);
    return limit ? fmt::format("{}s", *limit / 1s) : "none";
}

void update(Client& client, Strings settings) {
    if (settings.size() > 1 && !contains(settings[0], '=')) {
        settings[1].insert(0, settings[0] + '=');
        settings.erase(settings.begin());
    }
    std::map<std::string, std::string> values;
    for (const std::string& setting : settings)
        values[lower(setting.substr(0, setting.find('=')))] = setting.substr(setting.find('=') + 1);
    auto id = values.extract(values.contains("job") ? "job" : "jobid");
    if (!id) fail(Fault::refused, "berth updates only jobs; write JobId=7 TimeLimit=2:00:00");
    const NamedJobs jobs = known_jobs(client, id.mapped());
    api::JobChange change;
    for (const auto& [key, value] : values) {
        if (key == "timelimit") {
            change.resources["time"] =
                changed_time_limit(value, client.get<api::JobView>(job_path(jobs.ids.front().first)));
        } else if (key == "jobname" || key == "name") {
            change.name = value;
        } else if (key == "arraytaskthrottle") {
            change.max_running = static_cast<int>(parse_integer(value, 0, INT32_MAX));
        } else {
            fail(Fault::refused,
                 "berth cannot update {}; it takes TimeLimit, JobName and ArrayTaskThrottle, and `berth edit` more",
                 key);
        }
    }
    if (count_ids(jobs.ids) > 1 && values["timelimit"].find_first_of("+-") == 0)
        fail(Fault::refused, "the tasks of an array may differ in their limits, so give the new one, or name one task");
    act_on(client, JobAction::edit, change, jobs.ids);
}

}  // namespace

int scontrol(const Strings& words) {
    const Arguments options = parse_options("all,a details,d oneliner,o quiet,Q", words);
    if (options.operands.empty()) fail(Fault::refused, "give a command, such as: scontrol show job 7");
    const std::string command = lower(options.operands[0]);
    const Strings rest(options.operands.begin() + 1, options.operands.end());
    if (command == "show") return show(options, rest);
    const Strings commands{"hold", "uhold", "release", "requeue", "update", "ping"};
    if (!contains(commands, command))
        fail(Fault::refused, "invalid keyword: {}; berth has show, {}", command, join(commands, ", "));
    Client client;
    const api::ServerStatus server = connect_to_own_server(client);
    if (command == "ping") return print(fmt::format("Slurmctld(primary) at {} is UP\n", server.host)), 0;
    if (command == "update") return update(client, rest), 0;
    if (rest.empty()) fail(Fault::refused, "too few arguments for keyword:{}", command);
    for (const std::string& id : split_list(join(rest, ","))) {
        const NamedJobs jobs = known_jobs(client, id.substr(id.find('=') + 1));
        command == "requeue"
            ? requeue(client, jobs)
            : act_on(client, command == "release" ? JobAction::release : JobAction::hold, {}, jobs.ids);
    }
    return 0;
}

}  // namespace berth::slurm
