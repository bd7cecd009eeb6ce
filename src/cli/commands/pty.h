#pragma once

#include <termios.h>

#include <optional>

#include "model/batch.h"
#include "os/fd.h"

namespace berth::cli {

// The terminal of a `run --pty` job. This process holds its master side, so the job is hung up on when it dies.
class Pty {
public:
    Pty();

    Terminal description() const;
    void copy_window_size() const;

    // Passes keys in and output out, with our own terminal raw, until `job_ended` can be read.
    void relay(int job_ended) const;

private:
    os::Fd master_;
    os::Fd slave_;  // kept open, or the master would report a hang-up until the job has started
    std::string path_;
};

}  // namespace berth::cli
