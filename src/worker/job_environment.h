#pragma once

#include "api/protocol.h"
#include "os/environment.h"

namespace berth::worker {

// The machine's side of a job's environment.
struct Place {
    WorkerSpec spec;
    os::Environment environment;  // the worker's own
    std::optional<std::string> mask;
    std::optional<os::Environment> before_setup;  // a pool worker's environment before the pool's `setup` ran
};

struct Allotment {
    int port = 0;
    std::string checkpoint_directory;
    std::string marker;
};

// The submitter's environment; then what belongs to the place; then --env; then berth's own variables.
os::Environment job_environment(const api::Launch& launch, const Place& place, const Allotment& allotment);

}  // namespace berth::worker
