#include "net/work_queue.h"

namespace berth::net {

void WorkQueue::add(Task work, Task done) {
    waiting_.emplace_back(std::move(work), std::move(done));
    start_next();
}

void WorkQueue::start_next() {
    if (free_turns_ == 0 || waiting_.empty()) return;
    --free_turns_;
    auto [work, done] = std::move(waiting_.front());
    waiting_.pop_front();
    loop_.offload(std::move(work), lifetime_.guard([this, done = std::move(done)] {
        ++free_turns_;
        start_next();
        done();
    }));
}

}  // namespace berth::net
