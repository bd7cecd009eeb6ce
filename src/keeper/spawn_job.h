#pragma once

#include <variant>

#include "keeper/input.h"
#include "keeper/output.h"
#include "keeper/program.h"
#include "os/users.h"

namespace berth::keeper {

struct Child {
    pid_t pid = 0;
    std::string commit;
    std::vector<JobNote> notes;
    os::Fd terminal;               // watched for a hang-up
    std::optional<Output> output;  // none on a terminal
    std::optional<Input> input;
};

// Everything that the child needs, made beforehand, since after vfork it may not allocate.
struct Plan {
    const Assignment* job = nullptr;
    std::optional<os::Account> account;
    std::optional<Program> program;
    std::vector<os::LimitSetting> limits;
    os::Fd in;
    Child child;
};

// The part of a start that needs no right to launch: it harms no other launch, and gives the job's user nothing.
std::variant<Plan, Outcome> plan_job(const Assignment& job);

// Starts the job in a session of its own, with nothing of the keeper's, or says why it could not.
std::variant<Child, Outcome> spawn_job(Plan plan);

// The worker's machine failed, not the job.
Outcome worker_fault(const std::string& detail);

}  // namespace berth::keeper
