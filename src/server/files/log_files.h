#pragma once

#include <optional>
#include <string>

#include "api/protocol.h"
#include "os/fd.h"

namespace berth::server {

// A place in a job's output, which runs through its attempts in order.
struct LogCursor {
    int launch = 0;
    Bytes out = 0;
    Bytes err = 0;
    int rank = 0;  // of the parts that it runs through; it is not in the text

    Bytes& in(api::Stream stream) { return stream == api::Stream::out ? out : err; }
    std::string text() const;
    static LogCursor parse(std::string_view text);
};

struct LogPiece {
    std::string bytes;                      // empty: there is no more for now
    api::Stream stream = api::Stream::out;  // of its first byte
    std::vector<Bytes> switches;            // where in `bytes` the other stream takes over
    int attempt = 0;
    LogCursor next;
    bool follows_a_loss = false;  // Output is missing before it.
};

// The jobs' logs on the server's disk. No call reads more than a bounded amount.
class LogFiles {
public:
    explicit LogFiles(os::Path directory) : directory_(std::move(directory)) {}

    os::Path path(LaunchId launch, api::Stream stream) const;
    Bytes size(LaunchId launch, api::Stream stream) const;

    // The empty piece at the end of the job's output, if `from` is there. It reads only the files' sizes.
    std::optional<LogPiece> end_if_reached(const Job& job, LogCursor from) const;

    // Unless it may be `mixed`, a piece ends where the job turned from stdout to stderr, or back. In place of
    // a cut comes a notice, as a piece of its own.
    LogPiece read(const Job& job, LogCursor from, bool mixed, api::Stream for_notices) const;

    // Where the last `lines` lines of the job's latest attempt begin.
    LogCursor tail(const Job& job, int rank, int64_t lines, bool as_on_a_screen = false) const;

    // Adds a piece from a worker, and keeps the log within its bounds. Returns the size of the log's cut, or nothing if
    // the piece has to wait for the log's reader.
    std::optional<Bytes> store(const api::LogPosition& position, std::string_view bytes, Bytes max_log,
                               bool has_reader) const;

    // False if some of what that rank of an ended job wrote never reached its log here. A cut does not count.
    bool has_all_output(const Job& job, int rank) const;

    // If the disk is nearly full, cuts the largest logs until it no longer is, provided that this can do it. Returns
    // the size of the cut in each.
    std::map<LaunchId, Bytes> make_room() const;
    // An upper bound on the ids of the jobs that have logs.
    JobId last_possible_job() const;
    void remove(LaunchId launch) const;

private:
    bool find_next(const Job& job, LogPiece& piece) const;

    os::Path directory_;
};

}  // namespace berth::server
