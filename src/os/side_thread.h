#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <thread>

namespace berth::os {

// A standing thread for work that mostly waits, where starting one each time would cost more than the overlap gains.
class SideThread {
public:
    SideThread() = default;
    SideThread(const SideThread&) = delete;
    SideThread& operator=(const SideThread&) = delete;
    ~SideThread();

    // Runs `aside` there and `here` on the calling thread. It returns once both are done, and throws what either threw.
    void run_both(const std::function<void()>& aside, const std::function<void()>& here);

private:
    using Task = std::packaged_task<void()>;

    void hand_over(Task task);
    void serve();

    std::mutex mutex_;
    std::condition_variable has_next_;
    std::optional<Task> next_;  // an empty task ends the thread
    std::thread thread_{&SideThread::serve, this};
};

}  // namespace berth::os
