#include "os/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace berth::os {

SignalQueue::SignalQueue(const std::vector<int>& signals) {
    sigset_t set;
    sigemptyset(&set);
    for (const int signal : signals) sigaddset(&set, signal);
    pthread_sigmask(SIG_BLOCK, &set, nullptr);
    descriptor_ = Fd(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
}

std::vector<Signal> SignalQueue::take_with_senders() const {
    std::array<signalfd_siginfo, 8> received{};
    std::vector<Signal> signals;
    if (read(descriptor_.get(), received.data(), sizeof received) <= 0) return signals;
    for (const signalfd_siginfo& each : received) {
        if (each.ssi_signo != 0)
            signals.push_back({static_cast<int>(each.ssi_signo), static_cast<pid_t>(each.ssi_pid), each.ssi_int});
    }
    return signals;
}

std::vector<int> SignalQueue::take() const {
    std::vector<int> numbers;
    for (const Signal& signal : take_with_senders()) numbers.push_back(signal.number);
    return numbers;
}

bool is_ignored(int signal) {
    struct sigaction action{};
    return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

bool may_read_input() {
    const pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground < 0 || foreground == getpgrp();
}

}  // namespace berth::os
