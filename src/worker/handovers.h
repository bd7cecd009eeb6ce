#pragma once

#include <map>

#include "api/protocol.h"
#include "worker/file_helper.h"

namespace berth::worker {

// On a rented worker, holds a launch's end back until the server has the files that the launch has left. So whoever
// sees a job end can pull them, and the worker does not leave before.
class Handovers {
public:
    Handovers(net::Loop& loop, const OpenStream& open_stream, std::function<void(const api::Ended&)> on_done)
        : loop_(loop), open_stream_(open_stream), on_done_(std::move(on_done)) {}

    void add(const api::Ended& ended, const std::string& user, const std::vector<api::FileOffer>& offers);

private:
    // One copy of a directory serves every launch that had ended before it began.
    struct Directory {
        api::FileTask task;
        std::vector<LaunchId> waiting;
        std::vector<LaunchId> served;
        std::unique_ptr<FileHelper> helper;
    };
    struct HeldEnd {
        api::Ended ended;
        size_t directories_left = 0;
    };

    void start_helpers();
    void finish(const std::string& path, const TaskResult& result);

    net::Loop& loop_;
    const OpenStream& open_stream_;
    std::function<void(const api::Ended&)> on_done_;
    std::map<std::string, Directory> directories_;
    std::map<LaunchId, HeldEnd> ends_;
    net::Timer next_try_{loop_};
};

}  // namespace berth::worker
