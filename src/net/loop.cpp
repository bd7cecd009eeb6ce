#include "net/loop_internals.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <thread>

#include "base/log.h"

namespace berth::net {
namespace {

// A steady stream of work must not put off the end of a burst for ever.
constexpr int longest_burst = 256;

constexpr Duration helper_idle_time = 30s;

void await_signal(asio::signal_set& signals, std::function<void(int)> handler) {
    signals.async_wait([&signals, handler = std::move(handler)](ErrorCode error, int signal) {
        if (error) return;
        handler(signal);
        await_signal(signals, handler);
    });
}

// A helper thread takes offloaded work until there has been none for a while.
void help(const std::shared_ptr<Loop::Internals>& loop) {
    Loop::Internals::Helpers& helpers = loop->helpers;
    std::unique_lock lock(helpers.mutex);
    // Waiting by the steady clock needs glibc 2.30. A jump of this one only changes how long an idle thread lingers.
    while (helpers.has_work.wait_until(lock, std::chrono::system_clock::now() + helper_idle_time,
                                       [&] { return !helpers.waiting.empty(); })) {
        auto job = std::move(helpers.waiting.front());
        helpers.waiting.pop_front();
        --helpers.idle;
        lock.unlock();
        try {
            job->work();
        } catch (const std::exception& error) {
            log::warn("{}", error.what());
        }
        lock.lock();
        ++helpers.idle;
        asio::post(loop->context, [job = std::move(job)] { job->done(); });
    }
    --helpers.idle;
}

// Work may hang, so it never waits for a helper that is busy. At the user's limit on processes there may be no thread
// to be had, and then it tries again shortly.
void find_helper(const std::shared_ptr<Loop::Internals>& loop) {
    Loop::Internals::Helpers& helpers = loop->helpers;
    const std::lock_guard lock(helpers.mutex);
    helpers.has_work.notify_one();
    try {
        for (; helpers.idle < helpers.waiting.size(); ++helpers.idle) std::thread(help, loop).detach();
    } catch (const std::system_error& error) {
        log::warn("cannot start a thread: {}", error.what());
        const auto timer = std::make_shared<asio::steady_timer>(loop->context, 200ms);
        timer->async_wait([timer, loop](ErrorCode) { find_helper(loop); });
    }
}

}  // namespace

Loop::Loop() : internals_(std::make_shared<Internals>()) {}
Loop::~Loop() = default;

void Loop::run() {
    asio::io_context& context = internals_->context;
    const auto keep_running = asio::make_work_guard(context);
    while (!context.stopped()) {
        if (internals_->after_burst.empty()) context.run_one();
        for (int i = 0; i < longest_burst && !internals_->after_burst.empty() && context.poll_one() > 0; ++i) {
        }
        for (const Task& task : std::exchange(internals_->after_burst, {})) task();
    }
}

void Loop::stop() {
    internals_->context.stop();
}

void Loop::post(Task task) {
    asio::post(internals_->context, std::move(task));
}

void Loop::post_after_burst(Task task) {
    internals_->after_burst.push_back(std::move(task));
}

void Loop::offload(Task work, Task done) {
    {
        const std::lock_guard lock(internals_->helpers.mutex);
        internals_->helpers.waiting.push_back(std::make_unique<Internals::Offloaded>(std::move(work), std::move(done)));
    }
    find_helper(internals_);
}

void Loop::on_signals(const std::vector<int>& signals, std::function<void(int)> handler) {
    auto& set = internals_->signals.emplace(internals_->context);
    for (const int signal : signals) set.add(signal);
    await_signal(set, std::move(handler));
}

struct Timer::State {
    asio::steady_timer timer;
    Task task;
    int64_t generation = 0;
};

Timer::Timer(Loop& loop) : state_(std::make_shared<State>(State{asio::steady_timer(loop.internals().context)})) {}
Timer::~Timer() = default;

void Timer::start(Duration delay, Task task) {
    state_->task = std::move(task);
    state_->timer.expires_after(delay);
    state_->timer.async_wait([weak = std::weak_ptr(state_), generation = ++state_->generation](ErrorCode) {
        const auto state = weak.lock();
        if (state && state->generation == generation) std::exchange(state->task, nullptr)();
    });
}

void Timer::cancel() {
    ++state_->generation;
    state_->task = nullptr;
    state_->timer.cancel();
}

bool Timer::is_pending() const {
    return state_->task != nullptr;
}

struct ReadWatch::State : std::enable_shared_from_this<State> {
    State(Loop& loop, int fd, Task task) : descriptor(loop.internals().context, fd), on_readable(std::move(task)) {}

    void await() {
        descriptor.async_wait(asio::posix::stream_descriptor::wait_read, [self = shared_from_this()](ErrorCode) {
            if (self->descriptor.is_open()) self->on_readable();
            if (self->descriptor.is_open()) self->await();
        });
    }

    asio::posix::stream_descriptor descriptor;
    Task on_readable;
};

ReadWatch::ReadWatch(Loop& loop, int fd, Task on_readable)
    : state_(std::make_shared<State>(loop, fd, std::move(on_readable))) {
    state_->await();
}

ReadWatch::~ReadWatch() {
    state_->descriptor.release();
}

}  // namespace berth::net
