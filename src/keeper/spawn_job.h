#pragma once

#include <variant>

#include "keeper/messages.h"

namespace berth::keeper {

struct Child {
    pid_t pid = 0;
    std::string commit;
    os::Fd terminal;  // watched for a hang-up
};

// Starts the job in a session of its own, with nothing of the keeper's, or says why it could not.
std::variant<Child, Outcome> spawn_job(const Assignment& job);

// The worker's machine failed, not the job.
Outcome worker_fault(const std::string& detail);

}  // namespace berth::keeper
