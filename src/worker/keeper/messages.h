// What a worker and its keepers exchange, one JSON object a line. After an upgrade they differ in version.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/protocol.h"
#include "api/streams.h"
#include "os/json_lines.h"
#include "os/limits.h"

namespace berth::keeper {

// Every process of a job starts with this set to its marker's path, which finds them if the keeper dies.
constexpr const char* marker_variable = "BERTH_MARKER";

// What a worker needs to take over a launch that it did not make.
struct LaunchRecord {
    std::string keeper;  // the name of its socket
    int keeper_pid = 0;
    Claim claim;
    int port = 0;
    Duration grace{};
    bool ends_daemons = false;  // a berth server that the job starts ends with it, with all of that server's jobs
    RawText checkpoint_directory;
    RawText cgroup;              // its directory, which the keeper makes; empty if the job has none
    std::string user;            // empty for the worker's own
    int64_t assigned_ticks = 0;  // since boot; no process of the job is older
    int meeting_port = 0;
    std::string container;  // It is the name of its container, if it has one.
    std::optional<ServiceSpec> service;
};
BOOST_DESCRIBE_STRUCT(LaunchRecord, (),
                      (keeper, keeper_pid, claim, port, grace, ends_daemons, checkpoint_directory, cgroup, user,
                       assigned_ticks, meeting_port, container, service))

// What a job's container needs besides its image.
struct ContainerPlan {
    std::vector<Card> cards;
    bool hides_other_cards = false;
    Bytes shared_memory = 0;
};
BOOST_DESCRIBE_STRUCT(ContainerPlan, (), (cards, hides_other_cards, shared_memory))

// A launch, with what only its worker can work out. The variables of its context are resolved into the two lists here.
struct Assignment : api::Launch {
    LaunchRecord record;
    std::optional<std::vector<RawText>> inherited;  // Without it, they are those of this keeper's last job.
    std::vector<RawText> environment;               // These go on top of those.
    RawText marker;
    RawText log;
    RawText switch_log;                             // With it, stdout and stderr are kept apart.
    std::optional<std::vector<int>> allowed_cards;  // See CardMask::device_minors.
    std::optional<int> oom_adjustment;              // Without it, the job has the keeper's.
    bool stops_on_sigterm = false;                  // In an allocation, SIGTERM is how Slurm ends everything.
    std::optional<ContainerPlan> container;
    bool is_setup = false;  // Its command is the line of --setup.
};
BOOST_DESCRIBE_STRUCT(Assignment, (api::Launch),
                      (record, inherited, environment, marker, log, switch_log, allowed_cards, oom_adjustment,
                       stops_on_sigterm, container, is_setup))

// What the job gets as that variable, before the keeper adds its own.
std::optional<std::string> variable_of(const Assignment& job, const std::string& name);

struct Order {
    std::optional<Assignment> assignment;
    std::optional<api::Stop> stop;
    std::optional<api::InputPiece> input;
    std::optional<api::TimeLimit> time_limit;
    std::optional<api::Visit> visit;  // its stream comes along as a descriptor
};
BOOST_DESCRIBE_STRUCT(Order, (), (assignment, stop, input, time_limit, visit))

struct Report {
    std::optional<api::Started> started;
    std::optional<api::Ended> ended;
    std::optional<api::InputTaken> input_taken;
    bool already_launched = false;  // another keeper has the marker
    bool retiring = false;          // it takes no further job
    std::optional<api::NewResults> results;
};
BOOST_DESCRIBE_STRUCT(Report, (), (started, ended, input_taken, already_launched, retiring, results))

}  // namespace berth::keeper
