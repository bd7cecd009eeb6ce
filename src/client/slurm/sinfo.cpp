#include "client/slurm/columns.h"
#include "client/slurm/commands.h"
#include "client/slurm/job/job_variables.h"
#include "client/slurm/job/own_server.h"
#include "client/slurm/nodes.h"
#include "client/slurm/syntax/host_list.h"
#include "client/slurm/syntax/values.h"
#include "client/terminal/terminal.h"

namespace berth::slurm {
namespace {

constexpr OptionTable sinfo_options =
    "all,a exact,e Format,O= format,o= list-reasons,R long,l Node,N nodes,n= noheader,h partition,p= states,t= "
    "summarize,s";

// The nodes of one line.
struct Group {
    std::string partition;
    std::vector<const Node*> nodes;

    const Node& first() const { return *nodes.front(); }
};

std::string names_of(const Group& group) {
    Strings names;
    for (const Node* node : group.nodes) names.push_back(node->name);
    return compress_host_list(names);
}

// Allocated, idle, other and total.
std::string count_by_use(const Group& group, bool counts_cpus) {
    int allocated = 0;
    int idle = 0;
    int total = 0;
    for (const Node* node : group.nodes) {
        const int all = counts_cpus ? node->cpus : 1;
        const int claimed = std::min(all, node->claimed_cpus);
        allocated += claimed;
        idle += node->takes_jobs() ? all - claimed : 0;
        total += all;
    }
    return fmt::format("{}/{}/{}/{}", allocated, idle, total - allocated - idle, total);
}

std::vector<Field<Group>> node_fields() {
    using G = const Group&;
    return {{'P', "partition", "PARTITION",
             [](G g) { return g.partition + (g.partition == default_partition ? "*" : ""); }},
            {'R', "partitionname", "PARTITION", [](G g) { return g.partition; }},
            {'a', "available", "AVAIL", [](G) { return std::string("up"); }},
            {'l', "time", "TIMELIMIT", [](G) { return std::string("infinite"); }},
            {'D', "nodes", "NODES", [](G g) { return std::to_string(g.nodes.size()); }},
            {'F', "nodeaiot", "NODES(A/I/O/T)", [](G g) { return count_by_use(g, false); }},
            {'C', "cpusstate", "CPUS(A/I/O/T)", [](G g) { return count_by_use(g, true); }},
            {'N', "nodelist", "NODELIST", names_of},
            {'n', "nodehost", "HOSTNAMES", [](G g) { return g.first().name; }},
            {'t', "statecompact", "STATE", [](G g) { return g.first().short_state; }},
            {'T', "statelong", "STATE", [](G g) { return g.first().state; }},
            {'c', "cpus", "CPUS", [](G g) { return std::to_string(g.first().cpus); }},
            {'m', "memory", "MEMORY", [](G g) { return std::to_string(g.first().mem / mebibyte); }},
            {'G', "gres", "GRES", [](G g) { return g.first().gres; }},
            {0, "gresused", "GRES_USED", [](G g) { return fmt::format("gpu:{}", g.first().cards_in_use); }},
            {0, "allocmem", "ALLOCMEM", [](G g) { return std::to_string(g.first().claimed_mem / mebibyte); }},
            {'f', "features", "AVAIL_FEATURES", [](G g) { return g.first().features; }},
            {'E', "reason", "REASON", [](G g) { return g.first().reason; }}};
}

Format node_format(const Arguments& options) {
    if (const auto text = options.value("Format")) return parse_long_format(*text);
    if (const auto text = options.value("format")) return parse_format(*text);
    if (options.has("list-reasons")) return parse_format("%20E %N");
    if (options.has("summarize")) return parse_format("%#9P %.5a %.10l %.16F %N");
    if (options.has("Node"))
        return parse_format(options.has("long") ? "%#9N %.6D %.#9P %.11T %4c %.6m %20E" : "%#9N %.6D %.#9P %6t");
    return parse_format(options.has("long") ? "%#9P %.5a %.10l %.6D %.11T %N" : "%#9P %.5a %.10l %.6D %.6t %N");
}

bool is_chosen(const Arguments& options, const Node& node, const std::string& partition) {
    const Strings states = split(lower(join(options.values("states"), ",")), ",");
    if (options.has("list-reasons") && node.takes_jobs()) return false;
    return (!options.has("partition") || contains(list_of(options, "partition"), partition)) &&
           (!options.has("nodes") || contains(expand_host_list(join(options.values("nodes"), ",")), node.name)) &&
           (states.empty() ||
            std::ranges::any_of(states, [&](const std::string& state) { return node.state.starts_with(state); }));
}

}  // namespace

int sinfo(const Strings& words) {
    const Arguments options = parse_options(sinfo_options, words);
    if (!options.operands.empty()) fail(Fault::usage, "Unrecognized option: {}", options.operands[0]);
    const Format format = node_format(options);
    const Shown shown(node_fields(), format);
    // Nodes share a line if they differ only in what is counted or listed.
    Format alike = format;
    std::erase_if(alike.columns, [](const Column& column) {
        return contains(std::string_view("DFCN"), find_field(node_fields(), column.field)->letter);
    });
    const Shown likeness(node_fields(), alike);

    Client client;
    connect_to_own_server(client);
    const std::vector<Node> nodes = list_nodes(client);
    std::vector<std::pair<Strings, Group>> groups;
    for (const Node& node : nodes) {
        for (const std::string& partition : node.partitions) {
            if (!is_chosen(options, node, partition)) continue;
            const Strings key = likeness.values({partition, {&node}});
            auto group = std::ranges::find(groups, key, &std::pair<Strings, Group>::first);
            if (group == groups.end() || options.has("Node"))
                group = groups.insert(groups.end(), {key, Group{partition}});
            if (!contains(group->second.nodes, &node)) group->second.nodes.push_back(&node);
        }
    }
    if (!options.has("Node")) {
        std::ranges::stable_sort(groups, {}, [](const auto& group) {
            return group.second.partition == default_partition ? "" : group.second.partition;
        });
    }
    std::vector<Strings> rows;
    if (!options.has("noheader")) rows.push_back(shown.titles());
    for (const auto& [key, group] : groups) rows.push_back(shown.values(group));
    print((options.has("long") && !options.has("noheader") ? format_calendar_time(wall_clock()) + '\n' : "") +
          format.lay_out(rows));
    return 0;
}

}  // namespace berth::slurm
