#pragma once

#include <vector>

#include "os/fd.h"

namespace berth::os {

// Signals that arrive as data. They are blocked in this thread, and in those that it starts from now on.
class SignalQueue {
public:
    explicit SignalQueue(const std::vector<int>& signals);

    // Readable when take() has something.
    int descriptor() const { return descriptor_.get(); }
    // It does not wait.
    std::vector<int> take() const;

private:
    Fd descriptor_;
};

// As SIGHUP is under nohup.
bool is_ignored(int signal);

// False in the background of a shell, where reading the terminal would stop this process.
bool may_read_input();

}  // namespace berth::os
