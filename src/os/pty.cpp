#include "os/pty.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <cstdlib>

#include "base/error.h"

namespace berth::os {

Pty open_pty(WindowSize size) {
    Pty pty{Fd(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK))};
    if (pty.master && unlockpt(pty.master.get()) == 0)
        pty.slave = Fd(ioctl(pty.master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
    termios settings{};
    if (!pty.slave || tcgetattr(pty.slave.get(), &settings) != 0) fail_errno("open a terminal");
    settings.c_iflag |= IUTF8;
    tcsetattr(pty.slave.get(), TCSANOW, &settings);
    set_window_size(pty.master.get(), size);
    return pty;
}

WindowSize window_size_of(int terminal) {
    winsize size{};
    ioctl(terminal, TIOCGWINSZ, &size);
    return {size.ws_row, size.ws_col};
}

void set_window_size(int terminal, WindowSize size) {
    const winsize wanted{static_cast<uint16_t>(size.rows), static_cast<uint16_t>(size.columns)};
    if (size.rows > 0) ioctl(terminal, TIOCSWINSZ, &wanted);
}

}  // namespace berth::os
