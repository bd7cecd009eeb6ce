#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/units.h"

namespace berth::net {

using Task = std::function<void()>;

// The one event loop of a server or a worker. Every callback runs on the thread that called run().
class Loop {
public:
    Loop();
    Loop(const Loop&) = delete;
    Loop& operator=(const Loop&) = delete;
    ~Loop();

    void run();
    void stop();
    void post(Task task);

    // Runs `task` once the work that is ready now has been done, so that a burst is handled together.
    void post_after_burst(Task task);

    // Runs `work` on another thread, since it may be slow or hang, and then `done` on the loop.
    void offload(Task work, Task done);

    void on_signals(const std::vector<int>& signals, std::function<void(int)> handler);

    struct Internals;
    Internals& internals() { return *internals_; }

private:
    std::shared_ptr<Internals> internals_;
};

// Destroying it, or starting it again, drops the pending callback.
class Timer {
public:
    explicit Timer(Loop& loop);
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer();

    void start(Duration delay, Task task);
    void cancel();
    bool is_pending() const;

private:
    struct State;
    std::shared_ptr<State> state_;
};

// Calls back whenever a descriptor can be read, until it is destroyed. It does not own the descriptor.
class ReadWatch {
public:
    ReadWatch(Loop& loop, int fd, Task on_readable);
    ReadWatch(const ReadWatch&) = delete;
    ReadWatch& operator=(const ReadWatch&) = delete;
    ~ReadWatch();

private:
    struct State;
    std::shared_ptr<State> state_;
};

// Lets an object's callbacks outlive it: once the Lifetime is gone they do nothing.
class Lifetime {
public:
    template <class Callback>
    auto guard(Callback callback) const {
        return [alive = std::weak_ptr(token_), callback = std::move(callback)](auto&&... arguments) mutable {
            if (!alive.expired()) callback(std::forward<decltype(arguments)>(arguments)...);
        };
    }

private:
    std::shared_ptr<int> token_ = std::make_shared<int>();
};

}  // namespace berth::net
