#pragma once

#include <deque>

#include "net/loop.h"

namespace berth::net {

// Offloads work in order, and only so much at a time, for work of which a user can cause any amount.
class WorkQueue {
public:
    WorkQueue(Loop& loop, int most_at_once) : loop_(loop), free_turns_(most_at_once) {}

    void add(Task work, Task done);

private:
    void start_next();

    Loop& loop_;
    int free_turns_;
    std::deque<std::pair<Task, Task>> waiting_;
    Lifetime lifetime_;
};

}  // namespace berth::net
