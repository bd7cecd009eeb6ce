// Reading what Kubernetes answers.
#pragma once

#include "os/spawn.h"
#include "pool/backend.h"

namespace berth::pool::kubernetes {

// The name of the container that berth's worker runs in. A template can add others.
constexpr const char* worker_container = "worker";

struct Pod {
    Listed listed;
    std::string resource_version;
    std::string in_namespace;
    bool is_bound = false;  // The scheduler has given it a node.
    bool is_up = false;     // The worker's container runs.
    bool is_being_deleted = false;
    std::string last_output;
};

// Reads `kubectl get pods -o json`. A worker's number is the end of its pod's name.
std::vector<Pod> parse_pods(std::string_view json);

// Reads `kubectl get events -o json`, and gives each pod's latest warning by the pod's name.
std::map<std::string, std::string> parse_warnings(std::string_view json);

// Only a refusal counts against a pool. Anything else may be an outage.
Trouble trouble_with(const os::CommandResult& result);

// It is true if a quota has refused a pod, and so many of those would fit once others have gone.
bool is_for_a_full_quota(const std::string& message, int pods = 1);

}  // namespace berth::pool::kubernetes
