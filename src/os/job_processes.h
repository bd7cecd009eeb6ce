#pragma once

#include <map>
#include <set>

#include "os/processes.h"

namespace berth::os {

// What /proc says of the machine's processes at one moment. It reads each of them at most once, when it is asked.
class ProcessTable {
public:
    const std::optional<Process>& find(pid_t pid);
    std::vector<Process> all();

private:
    std::map<pid_t, std::optional<Process>> known_;
};

// Which of the machine's processes are one job's. Stopping a job and measuring it both go by this.
class JobProcesses {
public:
    virtual ~JobProcesses() = default;

    // How many generations the process is below the job's topmost ones, if it is below them at all. A job can start a
    // server, whose jobs are then below both, so a process belongs to the job that it is nearest to.
    std::optional<int> depth_of(const Process& process, ProcessTable& table) const;

    // The living ones, each parent before its children. A berth daemon that the job started is left out, with all
    // that is under it.
    virtual std::vector<Process> list();

protected:
    // A process is the job's if this holds for it or for one of its ancestors.
    virtual bool is_root(const Process& process) const = 0;
};

// The usual case. A keeper is a subreaper, so even a process that has forked twice is still below it.
class ProcessesUnderKeeper : public JobProcesses {
public:
    explicit ProcessesUnderKeeper(pid_t keeper) : keeper_(keeper) {}

private:
    bool is_root(const Process& process) const override { return process.parent == keeper_; }

    pid_t keeper_;
};

// Those of a job whose keeper has died. They are known by their session and their environment, never by a bare pid.
class OrphanedProcesses : public JobProcesses {
public:
    // The job's first process had the pid `leader`, and had started by `leader_ticks`. It was given `mark`, as K=V.
    OrphanedProcesses(std::optional<pid_t> leader, int64_t leader_ticks, std::string mark)
        : leader_(leader), leader_ticks_(leader_ticks), mark_(std::move(mark)) {}

    std::vector<Process> list() override;

private:
    bool is_root(const Process& process) const override;

    std::optional<pid_t> leader_;
    int64_t leader_ticks_;
    std::string mark_;
    std::set<std::pair<pid_t, int64_t>> known_;  // a process stays the job's when its parent dies
};

}  // namespace berth::os
