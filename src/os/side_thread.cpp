#include "os/side_thread.h"

#include <utility>

namespace berth::os {

SideThread::~SideThread() {
    hand_over({});
    thread_.join();
}

void SideThread::run_both(const std::function<void()>& aside, const std::function<void()>& here) {
    Task task(aside);
    std::future<void> done = task.get_future();
    hand_over(std::move(task));
    try {
        here();
    } catch (...) {
        done.wait();
        throw;
    }
    done.get();
}

void SideThread::hand_over(Task task) {
    {
        const std::lock_guard lock(mutex_);
        next_ = std::move(task);
    }
    has_next_.notify_one();
}

void SideThread::serve() {
    while (true) {
        std::unique_lock lock(mutex_);
        has_next_.wait(lock, [this] { return next_.has_value(); });
        Task task = std::exchange(next_, std::nullopt).value();
        lock.unlock();
        if (!task.valid()) return;
        task();
    }
}

}  // namespace berth::os
