// `exec` and `forward`.
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "client/choice.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/console.h"
#include "client/follow.h"
#include "client/terminal/terminal.h"
#include "os/environment.h"
#include "os/network.h"

namespace berth::cli {

namespace {

JobId visited_job(const Arguments& arguments) {
    const IdRanges ids = resolve_ids(arguments.operands.front());
    if (count_ids(ids) != 1) fail(Fault::usage, "give the id of one job, not {}", format_ids(ids));
    return ids.front().first;
}

net::HttpRequest request_to_visit(const Arguments& arguments, JobId job, const char* route) {
    const int64_t rank = arguments.integer("node", 0, most_nodes - 1).value_or(0);
    return {.method = "POST", .path = job_path(job, route), .query = {{"node", std::to_string(rank)}}};
}

int execute(const Arguments& arguments) {
    net::HttpRequest request = request_to_visit(arguments, visited_job(arguments), "/exec");
    api::ExecRequest exec;
    for (const std::string& word : std::span(arguments.operands).subspan(1)) exec.command.push_back({word});
    if (exec.command.empty()) exec.command = shell_command({{R"(exec "${SHELL:-/bin/sh}")"}});
    if (is_terminal(STDIN_FILENO) && is_terminal(STDOUT_FILENO) && os::may_read_input())
        exec.terminal = os::variable("TERM");
    request.body = to_json(exec);
    Client client;
    os::Fd stream = client.open_stream(request);
    std::vector<int> passed_on{SIGWINCH};
    for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGHUP}) {
        if (!os::is_ignored(signal)) passed_on.push_back(signal);
    }
    const ConsoleEnd end = attend(std::move(stream), exec.terminal.has_value(), os::SignalQueue(passed_on));
    if (!end.exit_code)
        throw Error(Fault::unavailable, end.error.empty()
                                            ? "the link to the job broke, which ends the command but not the job"
                                            : end.error);
    if (!end.error.empty()) say(end.error);
    return *end.exit_code;
}

void carry_connection(const os::Fd& connection, const net::HttpRequest& request) try {
    os::tune_for_conversation(connection.get());
    transfer::Bridge bridge(Client().open_stream(request));
    bridge.deliver_to(connection.get(), transfer::Lane::main, transfer::AtEnd::shut_down);
    bridge.send_from(connection.get(), transfer::Lane::main);
    while ((!bridge.is_cut() || !bridge.has_delivered_all()) && !bridge.has_lost_a_sink()) {
        bridge.wait();
        for (const transfer::Notice& notice : bridge.step()) {
            if (!notice.error.empty()) warn(notice.error);
        }
    }
    // A reset keeps a reply that was cut short from passing for a whole one.
    const linger reset{.l_onoff = 1};
    if (bridge.has_sinks()) setsockopt(connection.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
} catch (const Error& error) {
    warn(error.what());
}

void accept_connections(const os::Fd& listener, const net::HttpRequest& request, bool is_for_everyone) {
    while (true) {
        os::Fd connection(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
        const auto user = connection && !is_for_everyone ? os::user_behind(connection) : geteuid();
        if (user != geteuid() && user != 0) {
            warn(fmt::format("turned away {}; with --everyone, all users of this machine may connect",
                             user ? os::user_name(*user) : "a program whose user is unknown"));
        } else if (connection) {
            std::thread(carry_connection, std::move(connection), request).detach();
        } else {
            std::this_thread::sleep_for(100ms);  // it may be out of descriptors until a connection ends
        }
    }
}

// The local port, and the remote one if it is given.
std::pair<int, std::string> parse_ports(const std::string& text) try {
    const size_t colon = text.find(':');
    const std::string local(trim(text.substr(0, colon)));
    return {static_cast<int>(local.empty() ? 0 : parse_integer(local, 0, UINT16_MAX)),
            colon == std::string::npos ? "" : std::to_string(parse_integer(text.substr(colon + 1), 1, UINT16_MAX))};
} catch (const Error&) {
    fail(Fault::usage, "'{}' is not like LOCAL or LOCAL:REMOTE; write ports, such as 8888 or 6006:6006", text);
}

int forward(const Arguments& arguments) {
    const auto [local, remote] = parse_ports(arguments.operands.size() > 1 ? arguments.operands[1] : "");
    const JobId id = visited_job(arguments);
    net::HttpRequest request = request_to_visit(arguments, id, "/forward");
    if (!remote.empty()) request.query["port"] = remote;
    Client client;
    const api::ServerStatus& caller = client.status();
    const auto job = client.get<api::JobView>(job_path(id));
    // The server would say the same, but only at the first connection.
    if (caller.read_only) fail(Fault::forbidden, "a read-only token enters no job");
    if (job.user != caller.user)
        fail(Fault::forbidden, "job {} belongs to {}; only its owner may enter it", id, job.user);
    if (has_ended(job.state)) fail(Fault::refused, "job {} has ended ({})", id, code_of(job.state));
    const int64_t rank = arguments.integer("node", 0, INT32_MAX).value_or(0);
    if (rank < std::ssize(job.nodes) && job.nodes[static_cast<size_t>(rank)].outcome != "running")
        fail(Fault::refused, "rank {} of job {} has ended", rank, id);
    if (rank >= job.num_nodes)
        fail(Fault::not_found, "job {} has {}, and their ranks begin at 0", id, counted(job.num_nodes, "node"));
    os::Fd listener = os::listen_on_loopback(local);
    client.be_patient();
    if (job.state != JobState::running) say(fmt::format("job {} waits: {}", id, job.summary));
    await_start(client, id);
    print(fmt::format("127.0.0.1:{}\n", os::port_of(listener)));
    confirm(fmt::format("this leads to {} of job {} until it ends; Ctrl-C stops only the forwarding",
                        remote.empty() ? "the $BERTH_PORT" : "port " + remote, id));
    std::thread(accept_connections, std::move(listener), request, arguments.has("everyone")).detach();
    await_jobs(client, {IdRange::only(id)}, {50s}, [](const api::Progress&) {});
    say(fmt::format("job {} has ended", id));
    return 0;
}

}  // namespace

Commands visit_commands() {
    const Option node{"node", "RANK", "Of a job with --nodes, that rank (default 0)"};
    return {{"exec",
             "ID [COMMAND...]",
             "Run a command, or a shell, inside a running job of yours",
             {node},
             "berth exec 7 -- nvidia-smi\nberth exec 7 --node 1",
             execute,
             true},
            {"forward",
             "ID [LOCAL[:REMOTE]]",
             "Lead a port of this machine to a job's $BERTH_PORT, or to another of its ports",
             {node, {"everyone", "", "Let the other users of this machine connect too"}},
             "berth forward 7 8888\nberth forward 7 6006:6006",
             forward}};
}

}  // namespace berth::cli
