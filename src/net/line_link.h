#pragma once

#include <string>

#include "net/loop.h"
#include "os/fd.h"

namespace berth::net {

// Lines of text to and from another process on this machine. Sending never blocks the loop: what the socket cannot
// take yet waits here.
class LineLink {
public:
    // Either callback may destroy the link.
    LineLink(Loop& loop, os::Fd socket, std::function<void(const std::string&)> on_line, Task on_closed);
    LineLink(const LineLink&) = delete;
    LineLink& operator=(const LineLink&) = delete;
    ~LineLink();

    // A failure shows as the link being closed.
    void send(const std::string& line);

    // The descriptor arrives no later than the line. Both are dropped if too many are waiting already.
    void send(const std::string& line, os::Fd descriptor);
    bool has_backlog() const;

private:
    struct State;
    std::shared_ptr<State> state_;
};

}  // namespace berth::net
