#pragma once

#include "model/batch.h"

namespace berth::views {

// Bounds a page by the bytes that go into it, since one job can have a command of megabytes.
class PageBudget {
public:
    // For a batch that is read, or shown once.
    void spend(const Batch& batch) { left_ -= record_size(batch); }

    // For a job that is shown, with the command that it runs.
    void spend(const Batch& batch, const Job& job, const Strings& command) {
        constexpr Bytes for_each_attempt = 200;
        for (const std::string& word : command) left_ -= std::ssize(word) + 3;
        left_ -= std::ssize(batch.cwd.bytes) + for_each_attempt * std::ssize(job.attempts);
    }

    bool is_spent() const { return left_ <= 0; }

private:
    Bytes left_ = 8 * mebibyte;
};

}  // namespace berth::views
