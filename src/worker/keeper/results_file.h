#pragma once

#include <chrono>

#include "api/protocol.h"
#include "model/job.h"
#include "os/fd.h"
#include "os/users.h"

namespace berth::keeper {

// Reads a job's $BERTH_RESULTS, with the rights of its user.
class ResultsFile {
public:
    using Clock = std::chrono::steady_clock;

    ResultsFile(os::Path path, std::optional<os::Account> account, const api::Launch& launch)
        : path_(std::move(path)),
          account_(std::move(account)),
          prune_(launch.prune),
          standing_(launch.standing.value_or(Standing{})) {}

    // Looks, if it is time to. It gives nothing unless they have changed.
    std::optional<api::NewResults> poll(bool can_report);
    Clock::time_point next_poll() const { return next_poll_; }
    // A worker that has just taken the keeper over has not had them.
    void report_again() { version_ = {}, next_poll_ = next_report_ = {}, reported_ = 0; }

    // Reads them a last time, and removes the file, so that the next attempt and the user find only checkpoints.
    void finish(api::Ended& ended);

    // An attempt that was lost leaves its file behind.
    void remove() const;

private:
    void read_new_reports();
    void take(Results piece);
    Results read_latest_values() const;
    std::optional<Standing> standing() const { return prune_ ? std::optional(standing_) : std::nullopt; }
    std::string trouble_with_pruning() const;

    os::Path path_;
    std::optional<os::Account> account_;
    std::optional<PruneRule> prune_;
    Standing standing_;
    Clock::time_point started_at_ = Clock::now();
    Clock::time_point next_report_ = started_at_ + std::chrono::seconds(1);
    Clock::time_point next_poll_ = prune_ ? started_at_ : next_report_;
    std::pair<Bytes, std::optional<Time>> version_;
    bool has_news_ = false;
    Reports history_;
    Landmarks landmarks_;
    int64_t reported_ = 0;
    size_t reported_steps_ = standing_.values.size();

    Bytes read_to_ = 0;
    bool is_within_an_object_ = false;  // That one was too large to read.
    bool has_passed_some_over_ = false;
    std::string last_read_;  // These bytes came before that place, unless the file has been written anew.
    std::string merged_;     // It has the last value of each key up to that place.

    // A program may write its whole history anew each time. Its first object then stays the same.
    std::string first_object_;
    int64_t objects_read_ = 0;
    int64_t objects_known_ = 0;
    bool was_replaced_ = false;  // Reports may then have come and gone unseen.
};

}  // namespace berth::keeper
