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

// What the server knows of a job that is a service, or that has unfinished clients. None of it is stored.
struct ServiceEntry {
    std::set<JobId> clients;              // These are batches.
    std::map<JobId, int> failed_clients;  // Each has failed by its own fault if so many more probes go well.
    std::optional<Readiness> latest;      // It is dropped when its worker comes or goes.
    std::string worker;                   // That has sent it.
    // The rest is as of the last review.
    std::optional<Endpoint> endpoint;
    bool has_been_reviewed = false;
    Time ready_since;
    std::optional<Time> unneeded_since;
};

constexpr int probes_before_a_verdict = 4;

}  // namespace berth::core
