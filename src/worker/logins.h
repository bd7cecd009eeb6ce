#pragma once

#include <map>

#include "net/work_queue.h"

namespace berth::worker {

// Keeps users logged in while a root worker runs their jobs. Ten seconds after a user's last logout, logind removes
// their files in /dev/shm, which PyTorch's DataLoader lives on, and their XDG_RUNTIME_DIR. Each login here is a unit of
// its own, which outlives the worker and ends with the scope of its jobs at the latest.
class Logins {
public:
    Logins(net::Loop& loop, std::string scope) : loop_(loop), scope_(std::move(scope)), calls_(loop, 1) {}

    // Calls back once the user is logged in, or that has failed; at once if it is so already.
    void hold(const std::string& user, net::Task then);
    void release(const std::string& user);

private:
    struct Login {
        explicit Login(net::Loop& loop) : ending(loop) {}

        int jobs = 0;
        bool is_ready = false;
        std::vector<net::Task> waiting;
        net::Timer ending;
    };

    std::string unit_for(const std::string& user) const;
    void log_in(const std::string& user);

    net::Loop& loop_;
    std::string scope_;
    std::map<std::string, Login> logins_;
    net::WorkQueue calls_;
};

}  // namespace berth::worker
