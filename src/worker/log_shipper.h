#pragma once

#include <map>
#include <optional>

#include "worker/runner.h"

namespace berth::worker {

// Decides which piece of which log goes to the server next. One small piece is in flight at a time, so a flood of
// output neither delays heartbeats nor piles up in memory.
class LogShipper {
public:
    explicit LogShipper(const Runner& runner) : runner_(runner) {}

    void add(LaunchId id);
    void remove(LaunchId id);

    // Goes on from what the server has.
    void resume(const std::vector<api::LogPosition>& stored);

    // Nothing while a piece is in flight. Logs take turns.
    std::optional<api::ToServer> next_piece();
    std::optional<api::ToServer> next_piece_of(LaunchId id);

    // Returns the launch that the piece was of.
    LaunchId acknowledge(bool stored);

    bool is_delivered(LaunchId id) const;

private:
    using Key = std::pair<LaunchId, api::Stream>;

    struct Progress {
        Bytes stored = 0;  // on the server
        // Where the file's first byte goes. It is above 0 once a job under a keeper of 1.0.0 has truncated its log.
        Bytes file_base = 0;
    };

    std::optional<api::ToServer> take_piece(Key key, Progress& progress);
    void stop_at_undelivered_switch(LaunchId id, Bytes offset, std::string& bytes) const;

    const Runner& runner_;
    std::map<Key, Progress> logs_;
    Key last_sent_;
    std::optional<Bytes> in_flight_;
};

}  // namespace berth::worker
