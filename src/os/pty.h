#pragma once

#include "os/fd.h"

namespace berth::os {

struct WindowSize {
    int rows = 0;
    int columns = 0;
};

// A pseudo-terminal. Its master side does not block.
struct Pty {
    Fd master;
    Fd slave;
};

Pty open_pty(WindowSize size);

// It is 0 by 0 for a descriptor that is not a terminal, and setting that changes nothing.
WindowSize window_size_of(int terminal);
void set_window_size(int terminal, WindowSize size);

}  // namespace berth::os
