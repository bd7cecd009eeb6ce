#include <ctime>

#include "client/slurm/columns.h"
#include "client/slurm/commands.h"
#include "client/slurm/job/own_server.h"
#include "client/slurm/listing.h"
#include "client/slurm/syntax/values.h"
#include "client/terminal/terminal.h"

namespace berth::slurm {
namespace {

constexpr OptionTable sacct_options =
    "account,A= accounts= allclusters,L allocations,X allusers,a array brief,b clusters,M= delimiter= duplicates,D "
    "endtime,E= expand-patterns federation fields= format,o= helpformat,e jobs,j= local long,l name= noconvert "
    "nodelist,N= noheader,n parsable,p parsable2,P partition,r= qos,q= starttime,S= state,s= uid= use-local-uid "
    "user,u= verbose,v whole-hetjob?";

constexpr OptionTable refused_by_sacct =
    "associations,x= batch-script,B completion,c constraints,C= env-vars file,f= flags,F= gid,g= group= json? "
    "ncpus,I= nnodes,i= reason,R= timelimit-max,K= timelimit-min,k= truncate,T units= wckeys,W= yaml?";

constexpr std::string_view empty_account_fields =
    "admincomment associd avecpu avecpufreq avediskread avediskwrite avepages averss avevmsize blockid constraints "
    "consumedenergy consumedenergyraw container dbindex extra failednode flags gid group layout licenses maxdiskread "
    "maxdiskreadnode maxdiskreadtask maxdiskwrite maxdiskwritenode maxdiskwritetask maxpages maxpagesnode maxpagestask "
    "maxrssnode maxrsstask maxvmsize maxvmsizenode maxvmsizetask mcslabel mincpu mincpunode mincputask planned "
    "plannedcpu plannedcpuraw qosraw qosreq reqcpufreq reqcpufreqgov reqcpufreqmax reqcpufreqmin reservation "
    "reservationid reserved resvcpu resvcpuraw sluid stderr stdin stdout submitline suspended systemcomment systemcpu "
    "tresusageinave tresusageinmax tresusageinmaxnode tresusageinmaxtask tresusageinmin tresusageinminnode "
    "tresusageinmintask tresusageintot tresusageoutave tresusageoutmax tresusageoutmaxnode tresusageoutmaxtask "
    "tresusageoutmin tresusageoutminnode tresusageoutmintask tresusageouttot uid usercpu wckey wckeyid";

std::string moment_or_unknown(const std::optional<Time>& time) {
    return time ? format_moment(*time) : "Unknown";
}

std::vector<Field<Entry>> account_fields() {
    using E = const Entry&;
    return {
        {0, "jobid", "JobID", [](E e) { return e.id(); }},
        {0, "jobidraw", "JobIDRaw", [](E e) { return std::to_string(e.raw_id()); }},
        {0, "jobname", "JobName", [](E e) { return e.name(); }},
        {0, "user", "User", [](E e) { return e.job.user; }},
        {0, "partition", "Partition", [](E e) { return e.partition(); }},
        {0, "account", "Account", [](E e) { return e.option("account").value_or(""); }},
        {0, "qos", "QOS", [](E e) { return e.option("qos").value_or(""); }},
        {0, "comment", "Comment", [](E e) { return e.option("comment").value_or(""); }},
        {0, "state", "State", [](E e) { return std::string(e.state().name); }},
        {0, "reason", "Reason", [](E e) { return e.reason(); }},
        {0, "exitcode", "ExitCode", [](E e) { return e.exit_code(); }},
        {0, "derivedexitcode", "DerivedExitCode", [](E e) { return e.exit_code(); }},
        {0, "cluster", "Cluster", [](E) { return std::string("berth"); }},
        {0, "priority", "Priority", [](E e) { return std::to_string(e.job.priority); }},
        {0, "restarts", "Restarts", [](E e) { return std::to_string(std::max(0, e.job.attempts - 1)); }},
        {0, "eligible", "Eligible", [](E e) { return format_moment(e.job.begins_at.value_or(e.job.submitted_at)); }},
        {0, "timelimitraw", "TimelimitRaw",
         [](E e) { return e.job.time_limit ? std::to_string(*e.job.time_limit / 1min) : "UNLIMITED"; }},
        {0, "nodelist", "NodeList", [](E e) { return unless_empty(e.node_list()).value_or("None assigned"); }},
        {0, "nnodes allocnodes reqnodes", "NNodes", [](E e) { return std::to_string(e.job.num_nodes); }},
        {0, "alloccpus", "AllocCPUS", [](E e) { return std::to_string(e.cpus()); }},
        {0, "ncpus reqcpus", "NCPUS", [](E e) { return std::to_string(e.cpus()); }},
        {0, "alloctres", "AllocTRES", [](E e) { return e.job.started_at ? e.resources() : ""; }},
        {0, "reqtres", "ReqTRES", [](E e) { return e.resources(); }},
        {0, "reqmem", "ReqMem", [](E e) { return format_memory(e.job.request.mem_bytes * e.job.num_nodes); }},
        {0, "maxrss", "MaxRSS",
         [](E e) {
             return e.job.usage.peak_mem_bytes ? fmt::format("{}K", *e.job.usage.peak_mem_bytes / kibibyte) : "";
         }},
        {0, "elapsed", "Elapsed", [](E e) { return format_elapsed(e.elapsed(), true); }},
        {0, "elapsedraw", "ElapsedRaw", [](E e) { return std::to_string(e.elapsed() / 1s); }},
        {0, "cputime", "CPUTime", [](E e) { return format_elapsed(e.elapsed() * e.cpus(), true); }},
        {0, "cputimeraw", "CPUTimeRAW", [](E e) { return std::to_string(e.elapsed() / 1s * e.cpus()); }},
        {0, "totalcpu", "TotalCPU",
         [](E e) {
             return format_elapsed(std::chrono::floor<Duration>(e.elapsed() * e.job.usage.cpus.value_or(0)), true);
         }},
        {0, "ntasks", "NTasks", [](E e) { return e.option("ntasks").value_or(""); }},
        {0, "timelimit", "Timelimit",
         [](E e) { return e.job.time_limit ? format_elapsed(*e.job.time_limit, true) : "UNLIMITED"; }},
        {0, "submit", "Submit", [](E e) { return format_moment(e.job.submitted_at); }},
        {0, "start", "Start", [](E e) { return moment_or_unknown(e.job.started_at); }},
        {0, "end", "End", [](E e) { return moment_or_unknown(e.job.ended_at); }},
        {0, "workdir", "WorkDir", [](E e) { return e.job.cwd; }}};
}

// "JobID,JobName%30,State%-12"
Format account_format(const Arguments& options) {
    const std::map<std::string, size_t> widths{{"jobid", 12}, {"jobidraw", 12}, {"exitcode", 8}, {"nodelist", 15},
                                               {"nnodes", 8}, {"user", 9},      {"submit", 19},  {"start", 19},
                                               {"end", 19},   {"workdir", 20},  {"reason", 22}};
    Strings items = list_of(options, options.has("fields") ? "fields" : "format");
    if (items.empty() && options.has("long"))
        items = split(
            "JobID JobIDRaw JobName Partition MaxRSS NTasks AllocCPUS Elapsed State ExitCode ReqMem ReqTRES AllocTRES",
            " ");
    if (items.empty())
        items = split(
            options.has("brief") ? "JobID State ExitCode" : "JobID JobName Partition Account AllocCPUS State ExitCode",
            " ");
    Format format;
    for (const std::string& item : items) {
        const size_t percent = item.find('%');
        const std::string name = lower(item.substr(0, percent));
        Column column{name, widths.contains(name) ? widths.at(name) : 10, !name.starts_with("jobid"), " "};
        if (percent != std::string::npos) {
            const int64_t width = parse_integer(item.substr(percent + 1), -10'000, 10'000);
            column = {name, static_cast<size_t>(std::abs(width)), width > 0, " "};
        }
        if (options.has("parsable") || options.has("parsable2"))
            column = {.field = name, .suffix = options.value("delimiter").value_or("|")};
        format.columns.push_back(std::move(column));
    }
    if (options.has("parsable2")) format.columns.back().suffix.clear();
    return format;
}

// "2027-01-05T08:00", "today" or "now-2days"
Time parse_past_time(const std::string& text) {
    const std::string when = lower(text);
    if (when == "now") return wall_clock();
    if (when.starts_with("now-"))
        return wall_clock() - parse_duration(translate_begin("now+" + when.substr(4)).substr(1));
    const std::time_t now = std::chrono::system_clock::to_time_t(wall_clock());
    for (const char* format : {"today", "midnight", "%Y-%m-%dt%H:%M:%S", "%Y-%m-%dt%H:%M", "%Y-%m-%d", "%H:%M:%S",
                               "%H:%M", "%m/%d/%y-%H:%M:%S", "%m/%d/%y-%H:%M", "%m/%d-%H:%M:%S", "%m/%d-%H:%M",
                               "%m/%d/%y", "%m/%d", "%m.%d.%y", "%m.%d", "%m%d%y", "%m%d"}) {
        std::tm fields{};
        localtime_r(&now, &fields);
        fields.tm_hour = fields.tm_min = fields.tm_sec = 0;
        fields.tm_isdst = -1;
        const char* rest = strptime(when.c_str(), format, &fields);
        if (rest != nullptr && *rest == '\0') return Time(std::chrono::seconds(std::mktime(&fields)));
    }
    fail(Fault::refused, "Invalid time specification '{}'; write it like 2027-01-05T08:00 or now-2days", text);
}

// As in Slurm, a + ends a value that is cut.
Strings marked_where_cut(Strings values, const Format& format) {
    for (size_t i = 0; i < values.size(); ++i) {
        const std::u32string letters = decode_utf8(printable(values[i]));
        const size_t width = format.columns[i].width;
        if (width > 0 && letters.size() > width) values[i] = encode_utf8(letters.substr(0, width - 1)) + '+';
    }
    return values;
}

}  // namespace

int sacct(const Strings& words) {
    Arguments options = parse_options(fmt::format("{} {}", sacct_options, refused_by_sacct), words);
    refuse_options(options, refused_by_sacct);
    if (options.has("helpformat")) {
        for (const auto& field : account_fields()) print(std::string(field.title) + '\n');
        return 0;
    }
    if (options.has("uid")) options.options["user"] = options.values("uid");
    if (!options.operands.empty()) fail(Fault::usage, "Unknown arguments: {}", join(options.operands, " "));
    if (options.has("accounts")) options.options["account"] = options.values("accounts");
    if (!options.has("allusers") && !options.has("user") && !options.has("jobs")) options.options["me"] = {""};
    const Format format = account_format(options);
    const Shown shown(account_fields(), format, empty_account_fields);
    const Time from = options.has("jobs") && !options.has("starttime")
                          ? Time()
                          : parse_past_time(options.value("starttime").value_or("today"));
    const Time to = options.parsed("endtime", parse_past_time).value_or(Time::max());

    Client client;
    Filter filter = filter_from(client, options, connect_to_own_server(client));
    filter.ended_within = std::max<Duration>(wall_clock() - from, 0s) + 1s;
    filter.lists_each_task = options.has("array");
    std::multimap<JobId, Strings> lines;
    each_entry(client, filter, [&](const Entry& entry) {
        if (entry.job.ended_at.value_or(from) >= from && entry.job.submitted_at <= to)
            lines.emplace(entry.ids.front().first, marked_where_cut(shown.values(entry), format));
    });
    std::vector<Strings> rows;
    if (!options.has("noheader")) rows.push_back(shown.titles());
    if (!options.has("noheader") && !options.has("parsable") && !options.has("parsable2")) {
        rows.emplace_back();
        for (const Column& column : format.columns) rows.back().emplace_back(column.width, '-');
    }
    for (auto& [id, values] : lines) rows.push_back(std::move(values));
    print(format.lay_out(rows));
    return 0;
}

}  // namespace berth::slurm
