#include "cli/commands/pty.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "os/processes.h"
#include "terminal/terminal.h"

namespace berth::cli {
namespace {

class RawMode {
public:
    RawMode() : is_terminal_(tcgetattr(STDIN_FILENO, &saved_) == 0) {
        termios raw = saved_;
        cfmakeraw(&raw);
        if (is_terminal_) tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
    }
    RawMode(const RawMode&) = delete;
    RawMode& operator=(const RawMode&) = delete;
    ~RawMode() {
        if (is_terminal_) tcsetattr(STDIN_FILENO, TCSADRAIN, &saved_);
    }

private:
    termios saved_{};
    bool is_terminal_;
};

void show_output(int master) {
    for (std::string output; os::read_some(master, output); output.clear()) print(output);
}

}  // namespace

Pty::Pty() : master_(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK)) {
    std::array<char, 128> name{};
    if (!master_ || grantpt(master_.get()) != 0 || unlockpt(master_.get()) != 0 ||
        ptsname_r(master_.get(), name.data(), name.size()) != 0) {
        fail_errno("open a terminal");
    }
    path_ = name.data();
    slave_ = os::open_file(path_, O_RDWR | O_NOCTTY);
    if (termios settings{}; tcgetattr(STDIN_FILENO, &settings) == 0) tcsetattr(slave_.get(), TCSANOW, &settings);
    copy_window_size();
}

Terminal Pty::description() const {
    return {path_, getpid(), os::find_process(getpid()).value().start_ticks};
}

void Pty::copy_window_size() const {
    if (winsize size{}; ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0) ioctl(master_.get(), TIOCSWINSZ, &size);
}

void Pty::relay(int job_ended) const {
    const RawMode raw;
    std::string typed;
    for (bool has_input = true;;) {
        std::array<pollfd, 3> watched{{{has_input && typed.empty() ? STDIN_FILENO : -1, POLLIN},
                                       {master_.get(), static_cast<short>(typed.empty() ? POLLIN : POLLIN | POLLOUT)},
                                       {job_ended, POLLIN}}};
        if (poll(watched.data(), watched.size(), -1) <= 0) continue;
        if (watched[0].revents != 0 && !os::read_some(STDIN_FILENO, typed)) {
            has_input = false;
            typed = "\x04";  // end of file, as a key
        }
        if (!typed.empty())
            typed.erase(0, static_cast<size_t>(std::max<ssize_t>(0, write(master_.get(), typed.data(), typed.size()))));
        show_output(master_.get());
        if (watched[2].revents != 0) return;
    }
}

}  // namespace berth::cli
