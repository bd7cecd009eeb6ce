// What a worker and its keepers exchange, one JSON object a line. After an upgrade they differ in version.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/protocol.h"
#include "os/fd.h"

namespace berth::keeper {

// Every process of a job starts with this set to its marker's path, which finds them if the keeper dies.
constexpr const char* marker_variable = "BERTH_MARKER";

// What a worker needs to take over a launch that it did not make.
struct Custody {
    std::string keeper;  // the name of its socket
    int keeper_pid = 0;
    Claim claim;
    int port = 0;
    Duration grace{};
    RawText checkpoint_directory;
};
BOOST_DESCRIBE_STRUCT(Custody, (), (keeper, keeper_pid, claim, port, grace, checkpoint_directory))

struct Assignment {
    LaunchId id;
    Custody custody;
    std::vector<RawText> argv;
    std::optional<std::vector<RawText>> inherited;  // none: the same as this keeper's last job
    std::vector<RawText> environment;               // on top of that
    RawText cwd;
    RawText marker;
    RawText out_log;
    RawText err_log;  // empty: the same as `out_log`
    std::string user;
    std::optional<int> umask;
    std::optional<int64_t> file_limit;
    std::optional<Duration> time;
    std::optional<Terminal> terminal;
    bool in_git_checkout = false;
    bool stops_on_sigterm = false;  // in an allocation, SIGTERM is how Slurm ends everything
};
BOOST_DESCRIBE_STRUCT(Assignment, (),
                      (id, custody, argv, inherited, environment, cwd, marker, out_log, err_log, user, umask,
                       file_limit, time, terminal, in_git_checkout, stops_on_sigterm))

struct Order {
    std::optional<Assignment> prepare;
    bool launch = false;  // what was prepared: it is on the server's disk
    std::optional<api::Stop> stop;
};
BOOST_DESCRIBE_STRUCT(Order, (), (prepare, launch, stop))

struct Report {
    std::optional<api::Started> started;
    std::optional<api::Ended> ended;
    bool already_launched = false;  // another keeper has the marker
    bool retiring = false;          // it takes no further job
};
BOOST_DESCRIBE_STRUCT(Report, (), (started, ended, already_launched, retiring))

template <class Message>
bool write_line(int fd, const Message& message);

// Removes the first whole line from `buffer` and reads it.
template <class Message>
std::optional<Message> take_line(std::string& buffer);

}  // namespace berth::keeper
