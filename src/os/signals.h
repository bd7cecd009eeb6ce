#pragma once

#include <vector>

#include "os/fd.h"

namespace berth::os {

struct Signal {
    int number = 0;
    pid_t sender = 0;
    int value = 0;  // from sigqueue()
};

// Signals that arrive as data. They are blocked in this thread, and in those that it starts from now on.
class SignalQueue {
public:
    explicit SignalQueue(const std::vector<int>& signals);

    // Readable when take() has something.
    int descriptor() const { return descriptor_.get(); }
    // It does not wait.
    std::vector<int> take() const;
    std::vector<Signal> take_with_senders() const;

private:
    Fd descriptor_;
};

// As SIGHUP is under nohup.
bool is_ignored(int signal);

// False in the background of a shell, where reading the terminal would stop this process.
bool may_read_input();

}  // namespace berth::os
