#pragma once

#include <memory>
#include <string>

#include "os/environment.h"
#include "os/fd.h"
#include "pool/backend.h"

namespace berth::pool {

// What a backend needs to know of the server that it rents for.
struct Site {
    std::string server_id;
    os::Path program;
    os::Path directory;  // this pool's: the join file and the workers' output
    os::Environment environment;

    os::Path join_file() const { return directory / "join"; }
    os::Path output_file(int64_t number) const { return directory / (std::to_string(number) + ".out"); }
};

// What the names of all this pool's allocations start with. A number follows.
std::string name_prefix(const PoolSettings& settings, const Site& site);

// The bash script that becomes a worker. `preamble` sets $number and $join, and may use the directory $spool.
std::string worker_script(const PoolSettings& settings, const Site& site, const std::string& preamble);

// The same for a machine that may share no files with this one. It holds the pool's secret.
std::string script_with_secret(const PoolSettings& settings, const Site& site, int64_t number);

// For telling what a backend's program has complained of.
bool mentions_any(const std::string& message, const Strings& phrases);

// Runs the pool's `setup` on this machine as a worker would, and returns why it failed. It blocks.
std::optional<Trouble> try_setup(const PoolSettings& settings, const Site& site);

}  // namespace berth::pool
