#pragma once

#include <map>
#include <set>

#include "model/service.h"

namespace berth::core {

// How clients reach a service that is ready.
struct Endpoint {
    int launch = 0;
    std::string worker;
    int port = 0;
    bool is_loopback_only = false;

    bool operator==(const Endpoint&) const = default;
};

// A client whose attempt has failed, by its own fault if so many more probes go well.
struct FailedClient {
    JobId batch = 0;
    int probes_left = 4;
};

// What the server knows of a job that is a service, or that has unfinished clients. None of it is stored.
struct ServiceEntry {
    std::set<JobId> clients;  // These are batches.
    std::map<JobId, FailedClient> failed_clients;
    std::optional<Readiness> latest;  // It is dropped when its worker comes or goes.
    std::string worker;               // That has sent it.
    bool is_down = false;             // A probe has said so, or its worker has fallen silent. A restart says nothing.
    Time recovered_at;
    // The rest is as of the last review.
    std::optional<Endpoint> endpoint;
    std::set<JobId> paused;  // These batches reach --max-failures unless a failed client is excused.
    bool has_been_reviewed = false;
    std::optional<Time> unneeded_since;
};

}  // namespace berth::core
