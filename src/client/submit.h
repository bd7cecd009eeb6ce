#pragma once

#include "client/client.h"
#include "snapshot/frozen_code.h"

namespace berth {

// Freezes that directory as a submit to this server would.
snapshot::FrozenCode freeze(Client& client, const os::Path& directory);

// The code that a job has frozen. The server says why, if the job has no snapshot or is another user's.
snapshot::Tree frozen_tree_of(Client& client, const api::JobView& job);

// Freezes that directory and gives it to the server, and then has `send` make the request that names it. It starts
// again if a file changes meanwhile. `on_freezing` hears when the first part, which may be long, begins and ends.
std::string send_with_code(Client& client, const os::Path& directory, bool is_dry_run,
                           const std::function<void(bool)>& on_freezing,
                           const std::function<std::string(const snapshot::FrozenCode&)>& send);

// It is for jobs that are to run the frozen code of that one, if its checkout has changed since.
std::optional<std::string> warning_on_frozen_code(Client& client, JobId id);

// Returns the server's answer as JSON. It first sends a snapshot, if the submission has one with no digest yet or the
// server's [defaults] ask for one.
std::string submit_to(
    Client& client, api::Submission submission, const std::function<void(bool)>& on_freezing = [](bool) {});

}  // namespace berth
