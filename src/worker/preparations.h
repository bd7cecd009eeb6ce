#pragma once

#include <map>

#include "api/protocol.h"
#include "worker/file_helper.h"

namespace berth::worker {

// Holds launches back until their workspace is unpacked and their user's login environment is read. That is done once
// for all the launches of a batch, and goes on after a broken link.
class Preparations {
public:
    struct Handlers {
        std::function<void(const api::Launch&)> on_ready;
        std::function<void(const api::Ended&)> on_failed;  // never from within a call
    };

    Preparations(net::Loop& loop, const OpenStream& open_stream, Bytes cache_size, Handlers handlers)
        : loop_(loop), open_stream_(open_stream), cache_size_(cache_size), handlers_(std::move(handlers)) {}

    void add(const api::Launch& launch);
    // False if the launch does not wait here.
    bool withdraw(LaunchId id);
    // For a launch that did not find its directory. True if that may be because the workspace was removed since it was
    // unpacked, which the next launch then does again.
    bool forget_if_reused(JobId batch);

private:
    struct Preparation {
        std::vector<api::Launch> waiting;
        std::unique_ptr<FileHelper> helper;
        bool is_ready = false;
        std::vector<RawText> login;
        std::chrono::steady_clock::time_point used_at;
        bool was_reused = false;
    };

    void start_helpers();
    void finish(JobId batch, TaskResult result);
    void release(api::Launch launch, Preparation& preparation) const;

    net::Loop& loop_;
    const OpenStream& open_stream_;
    Bytes cache_size_;
    Handlers handlers_;
    std::map<JobId, Preparation> batches_;
    net::Timer next_try_{loop_};
    net::Lifetime lifetime_;
};

}  // namespace berth::worker
