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

// The part that most jobs have in common with the one before: the submitter's, and then what belongs to the place.
class Inheritance {
public:
    Inheritance(const api::Launch& launch, const Place& place);

    bool is_that_of(const api::Launch& launch) const;
    const os::Environment& environment() const { return environment_; }

private:
    std::vector<RawText> submitted_;
    std::string submit_host_;
    std::string user_;
    os::Environment environment_;
};

// What goes on top of that: --env, and then berth's own variables.
os::Environment added_environment(const api::Launch& launch, const Place& place, const Inheritance& inheritance,
                                  const Allotment& allotment);

}  // namespace berth::worker
