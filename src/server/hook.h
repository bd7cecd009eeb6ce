#pragma once

#include "net/loop.h"
#include "server/core/core.h"

namespace berth::server {

// Runs [server] on_job_end for each job that ends, one at a time, with the job as JSON on its standard input. A call is
// stored with the job's end, so a restart makes those that are due, and repeats the one that it has interrupted.
class Hook {
public:
    Hook(net::Loop& loop, core::Core& core) : loop_(loop), core_(core) {}
    void deliver(const core::Outbox& outbox);

    // It is empty if the job has been retried or removed.
    static std::string input_for(const core::State& state, JobId id);

private:
    void call(const Strings& command, std::string job);

    net::Loop& loop_;
    core::Core& core_;
    bool may_be_due_ = true;
    bool is_calling_ = false;
    net::Lifetime lifetime_;
};

}  // namespace berth::server
