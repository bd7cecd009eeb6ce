// berth's jobs as Slurm would list them.
#pragma once

#include "client/slurm/job_ids.h"

namespace berth::slurm {

// For as long as Slurm's controller remembers them.
constexpr Duration ended_jobs_are_shown_for = 5min;

struct SlurmState {
    std::string_view name;
    std::string_view code;
};

// One job, or the tasks of an array that wait alike. `job` is then the first of them.
struct Entry {
    const Submission& submission;
    const api::JobView& job;
    IdRanges ids;

    std::string id() const;  // "7", "7_3" or "7_[4-9]"
    JobId raw_id() const {
        return count_ids(ids) == 1 ? submission.slurm_ids.to_slurm(ids.front().first) : submission.id();
    }
    std::string task_ids() const;  // empty unless it is of an array
    std::string name() const;
    std::optional<std::string> option(const std::string& name) const;
    std::string partition() const;
    SlurmState state() const;
    std::string reason() const;
    std::string dependency() const;
    std::string node_list() const;
    std::string resources() const;  // "cpu=4,gres/gpu=1,node=1"
    int cpus() const;
    Duration elapsed() const;
    std::string exit_code() const;  // "3:0", or "0:9" for a signal
};

// Each of these is open where it is empty.
struct Filter {
    Strings ids;
    Strings users;
    Strings names;
    Strings partitions;
    Strings states;  // by name or by code, or ALL
    Strings nodes;
    Strings accounts;
    Strings qualities;                     // They are values of --qos.
    std::optional<Duration> ended_within;  // without it, and without ids, only unfinished jobs are looked at
    bool lists_each_task = false;
};

// From the options that squeue, sacct and scancel share, by their names in scancel.
Filter filter_from(Client& client, const Arguments& options, const api::ServerStatus& server);

// False if the filter has ids, and none of them is a job's.
bool each_entry(Client& client, const Filter& filter, const std::function<void(const Entry&)>& visit);
void each_entry_of(Client& client, const NamedJobs& jobs, const std::function<void(const Entry&)>& visit);

}  // namespace berth::slurm
