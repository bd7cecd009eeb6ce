#pragma once

#include <chrono>

#include "model/job.h"
#include "os/fd.h"
#include "os/users.h"

namespace berth::keeper {

// Reads a job's $BERTH_RESULTS, with the rights of its user.
class ResultsFile {
public:
    using Clock = std::chrono::steady_clock;

    ResultsFile(os::Path path, std::optional<os::Account> account)
        : path_(std::move(path)), account_(std::move(account)) {}

    // Looks, if it is time to. It gives nothing unless they have changed.
    std::optional<std::string> poll();
    Clock::time_point next_poll() const { return next_poll_; }
    // A worker that has just taken the keeper over has not had them.
    void report_again() { version_ = {}, next_poll_ = {}; }

    // Reads them a last time, and removes the file, so that the next attempt and the user find only checkpoints.
    std::string finish(std::vector<JobNote>& notes) const;

private:
    os::Path path_;
    std::optional<os::Account> account_;
    Clock::time_point started_at_ = Clock::now();
    Clock::time_point next_poll_ = started_at_ + std::chrono::seconds(1);
    std::pair<Bytes, std::optional<Time>> version_;
};

}  // namespace berth::keeper
