#include "client/slurm/columns.h"
#include "client/slurm/commands.h"
#include "client/slurm/job/own_server.h"
#include "client/slurm/listing.h"
#include "client/slurm/syntax/layout.h"
#include "client/slurm/syntax/values.h"
#include "client/terminal/terminal.h"
#include "os/environment.h"

namespace berth::slurm {
namespace {

constexpr OptionTable squeue_options =
    "account,A= all,a array,r array-unique clusters,M= expand-patterns federation Format,O= format,o= hide jobs,j= "
    "local long,l me name,n= noconvert nodelist,w= noheader,h only-job-state partition,p= priority,P qos,q= sibling "
    "sort,S= start states,t= user,u= users= verbose,v";

constexpr OptionTable refused_by_squeue =
    "iterate,i= json? licenses,L= reservation,R= running-over= running-under= steps,s? yaml?";

constexpr std::string_view empty_queue_fields =
    "accruetime admincomment allocnodes allocsid associd batchflag boardspernode burstbuffer burstbufferstate "
    "clusterfeature container containerid contiguous cores corespec cpufreq cpus-per-tres cronjob deadline delayboot "
    "derivedec eligibletime exit_code groupid groupname hetjobid hetjobidset hetjoboffset lastschedeval maxcpus "
    "maxnodes "
    "mcslabel mem-per-tres mintime mintmpdisk network nice nodes ntperboard ntpercore ntpernode ntpersocket origin "
    "originraw oversubscribe pendingtime preempttime prefer profile reboot reqnodes reqswitch requeue resizetime "
    "resvport "
    "sct selectjobinfo siblingsactive siblingsactiveraw siblingsviable siblingsviableraw sockets sperboard stderr "
    "stdin "
    "stdout system_comment threads tres-bind tres-freq tres-per-job tres-per-socket tres-per-step tres-per-task userid "
    "d g G h H I J n O s U x X y z";

constexpr const char* usual_queue_format = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
constexpr const char* long_queue_format = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R";

using Text = std::string;

Text moment_or_none(const std::optional<Time>& time) {
    return time ? format_moment(*time) : "N/A";
}

Text gres_of(const Entry& e) {
    return e.job.request.gpus > 0 ? fmt::format("gres:gpu:{:.4g}", e.job.request.gpus) : "N/A";
}

Text nodes_or_reason(const Entry& e) {
    return e.state().code == "PD" || e.job.state == JobState::failed ? '(' + e.reason() + ')' : e.node_list();
}

Text end_of(const Entry& e) {
    if (e.job.ended_at || !e.job.started_at) return moment_or_none(e.job.ended_at);
    return e.job.time_limit ? format_moment(*e.job.started_at + *e.job.time_limit) : "NONE";
}

Text time_left_after(const Entry& e, Duration used) {
    return e.job.time_limit ? format_elapsed(*e.job.time_limit - used) : "UNLIMITED";
}

std::vector<Field<Entry>> queue_fields() {
    using E = const Entry&;
    return {{'i', "jobarrayid", "JOBID", [](E e) { return e.id(); }},
            {'A', "jobid", "JOBID", [](E e) { return std::to_string(e.raw_id()); }},
            {'F', "arrayjobid", "ARRAY_JOB_ID", [](E e) { return std::to_string(e.submission.id()); }},
            {'K', "arraytaskid", "ARRAY_TASK_ID", [](E e) { return unless_empty(e.task_ids()).value_or("N/A"); }},
            {'j', "name", "NAME", [](E e) { return e.name(); }},
            {'u', "username", "USER", [](E e) { return e.job.user; }},
            {'P', "partition", "PARTITION", [](E e) { return e.partition(); }},
            {'a', "account", "ACCOUNT", [](E e) { return e.option("account").value_or("(null)"); }},
            {'q', "qos", "QOS", [](E e) { return e.option("qos").value_or("(null)"); }},
            {'k', "comment", "COMMENT", [](E e) { return e.option("comment").value_or("(null)"); }},
            {'E', "dependency", "DEPENDENCY", [](E e) { return e.dependency(); }},
            {0, "tres-alloc tres", "TRES_ALLOC", [](E e) { return e.resources(); }},
            {'c', "mincpus", "MIN_CPUS", [](E e) { return std::to_string(e.cpus() / e.job.num_nodes); }},
            {'p', "priority", "PRIORITY", [](E e) { return std::to_string(e.job.priority); }},
            {'T', "state", "STATE", [](E e) { return Text(e.state().name); }},
            {'t', "statecompact", "ST", [](E e) { return Text(e.state().code); }},
            {'r', "reason", "REASON", [](E e) { return e.reason(); }},
            {'R', "reasonlist", "NODELIST(REASON)", nodes_or_reason},
            {'N', "nodelist", "NODELIST", [](E e) { return e.node_list(); }},
            {'B', "batchhost", "EXEC_HOST", [](E e) { return e.job.worker.value_or("n/a"); }},
            {'D', "numnodes", "NODES", [](E e) { return std::to_string(e.job.num_nodes); }},
            {'C', "numcpus", "CPUS", [](E e) { return std::to_string(e.cpus()); }},
            {'m', "minmemory", "MIN_MEMORY", [](E e) { return format_memory(e.job.request.mem_bytes); }},
            {'b', "tres-per-node gres", "TRES_PER_NODE", gres_of},
            {'M', "timeused", "TIME", [](E e) { return format_elapsed(e.elapsed()); }},
            {'l', "timelimit", "TIME_LIMIT", [](E e) { return time_left_after(e, 0s); }},
            {'L', "timeleft", "TIME_LEFT", [](E e) { return time_left_after(e, e.elapsed()); }},
            {'V', "submittime", "SUBMIT_TIME", [](E e) { return format_moment(e.job.submitted_at); }},
            {'S', "starttime", "START_TIME",
             [](E e) {
                 return moment_or_none(e.job.started_at ? e.job.started_at
                                                        : std::max(e.job.estimated_start, e.job.begins_at));
             }},
            {'e', "endtime", "END_TIME", end_of},
            {'Q', "prioritylong", "PRIORITY", [](E e) { return std::to_string(e.job.priority); }},
            {'Z', "workdir", "WORK_DIR", [](E e) { return e.job.cwd; }},
            {'o', "command", "COMMAND",
             [](E e) { return e.submission.options ? e.job.command.back() : join(e.job.command, " "); }},
            {0, "numtasks", "TASKS",
             [](E e) {
                 return std::to_string(e.submission.options ? layout_of(*e.submission.options).tasks : e.job.num_nodes);
             }},
            {0, "cpus-per-task", "CPUS_PER_TASK", [](E e) { return e.option("cpus-per-task").value_or("1"); }},
            {0, "cluster", "CLUSTER", [](E) { return Text("berth"); }},
            {'v', "reservation", "RESERVATION", [](E) { return Text(); }},
            {'w', "wckey", "WCKEY", [](E) { return Text(); }},
            {'W', "licenses", "LICENSES", [](E) { return Text(); }},
            {'f', "feature", "FEATURES", [](E) { return Text(); }},
            {'Y', "schednodes", "SCHEDNODES", [](E) { return Text(); }},
            {0, "restartcnt", "RESTART_COUNT", [](E e) { return std::to_string(std::max(0, e.job.attempts - 1)); }}};
}

Format queue_format(const Arguments& options) {
    if (const auto text = options.value("Format")) return parse_long_format(*text);
    if (options.has("start") && !options.has("format")) return parse_format("%.18i %.9P %.8j %.8u %.2t %.19S %.6D %R");
    const std::string usual = unless_empty(os::variable("SQUEUE_FORMAT")).value_or(usual_queue_format);
    return parse_format(options.value("format").value_or(options.has("long") ? long_queue_format : usual));
}

struct QueueLine {
    Strings keys;
    Strings values;
};

// A shorter text that begins with a digit comes first, which puts ids, counts and durations in their order.
void sort_lines(std::vector<QueueLine>& lines, const Strings& order) {
    std::ranges::stable_sort(lines, [&](const QueueLine& one, const QueueLine& other) {
        for (size_t i = 0; i < order.size(); ++i) {
            const auto rank = [&](const std::string& key) {
                return std::pair(to_integer(key.substr(0, 1)) ? key.substr(0, key.find('_')).size() : 0, key);
            };
            if (one.keys[i] != other.keys[i])
                return (rank(one.keys[i]) < rank(other.keys[i])) != order[i].starts_with('-');
        }
        return false;
    });
}

}  // namespace

int squeue(const Strings& words) {
    Arguments options = parse_options(fmt::format("{} {}", squeue_options, refused_by_squeue), words);
    refuse_options(options, refused_by_squeue);
    if (!options.operands.empty()) fail(Fault::usage, "Unrecognized option: {}", options.operands[0]);
    if (options.has("users")) options.options["user"] = options.values("users");
    const Format format = queue_format(options);
    const Shown shown(queue_fields(), format, empty_queue_fields);
    const Strings order = split(options.value("sort").value_or("P,t"), ",");
    Format by;
    for (const std::string& key : order) by.columns.push_back({key.substr(key.size() - 1)});
    const Shown keys(queue_fields(), by, empty_queue_fields);

    Client client;
    Filter filter = filter_from(client, options, connect_to_own_server(client));
    filter.lists_each_task = options.has("array");
    if (!filter.states.empty()) filter.ended_within = ended_jobs_are_shown_for;
    if (filter.states.empty()) filter.states = options.has("start") ? Strings{"PD"} : Strings{"PD", "R", "CG"};
    std::vector<QueueLine> lines;
    const bool knows_some = each_entry(
        client, filter, [&](const Entry& entry) { lines.push_back({keys.values(entry), shown.values(entry)}); });
    if (!knows_some && filter.ids.size() == 1) fail(Fault::refused, "slurm_load_jobs error: Invalid job id specified");
    sort_lines(lines, order);
    std::vector<Strings> rows;
    if (!options.has("noheader")) rows.push_back(shown.titles());
    for (QueueLine& line : lines) rows.push_back(std::move(line.values));
    print((options.has("long") && !options.has("noheader") ? format_calendar_time(wall_clock()) + '\n' : "") +
          format.lay_out(rows));
    return 0;
}

}  // namespace berth::slurm
