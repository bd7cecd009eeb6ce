// A job that has been started, with all that its keeper holds of it. Destroying it cleans up after the job.
#pragma once

#include "worker/keeper/input.h"
#include "worker/keeper/job_terminal.h"
#include "worker/keeper/output.h"
#include "worker/keeper/results_file.h"
#include "worker/keeper/runtime/execution.h"
#include "worker/keeper/runtime/job_cgroup.h"

namespace berth::keeper {

struct Child {
    std::optional<os::Account> account;  // It is that of the job's user, unless that is the keeper's own.
    std::string commit;
    Strings changed_files;
    std::optional<JobTerminal> own_terminal;
    std::optional<Output> output;  // none on a terminal
    std::optional<Input> input;
    std::optional<ResultsFile> results;
    std::unique_ptr<JobCgroup> cgroup;
    std::unique_ptr<Execution> execution;
};

// Starts the job, or says why it could not. `job` must outlive the result.
std::variant<Child, Outcome> start_child(const Assignment& job);

}  // namespace berth::keeper
