#pragma once

#include <variant>

#include <memory>
#include "keeper/input.h"
#include "keeper/job_cgroup.h"
#include "keeper/job_terminal.h"
#include "keeper/output.h"
#include "keeper/results_file.h"

namespace berth::keeper {

struct Child {
    pid_t pid = 0;
    std::string commit;
    Strings changed_files;
    std::vector<JobNote> notes;
    os::Fd terminal;  // that of a client of release 1.0.0, watched for a hang-up
    std::optional<JobTerminal> own_terminal;
    std::optional<Output> output;  // none on a terminal
    std::optional<Input> input;
    std::optional<ResultsFile> results;
    std::unique_ptr<JobCgroup> cgroup;
};

// Starts the job in a session of its own, with nothing of the keeper's, or says why it could not.
std::variant<Child, Outcome> spawn_job(const Assignment& job);

// Starts `job.argv` like the job itself, as this process's user. `streams` become its standard descriptors. A terminal
// is given as the first alone.
std::variant<pid_t, Outcome> spawn_beside(const Assignment& job, std::array<os::Fd, 3> streams);

// The worker's machine failed, not the job.
Outcome worker_fault(const std::string& detail);

}  // namespace berth::keeper
