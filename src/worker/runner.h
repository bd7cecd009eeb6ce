#pragma once

#include <functional>
#include <vector>

#include "api/log_cut.h"
#include "api/protocol.h"

namespace berth::worker {

// Runs launches on a machine. Keepers do it in production, and the fault simulation has a stand-in.
class Runner {
public:
    struct Listener {
        std::function<void(const api::Started&)> on_started;
        std::function<void(const api::Ended&)> on_ended;  // once a launch's last process is gone
        std::function<void(const api::InputTaken&)> on_input_taken;
        std::function<void(const api::NewResults&)> on_results;
        std::function<void(const api::Ended&)> on_vacated;  // the same, if `on_ended` has to wait for its files
        // It waits for start(). It has its files, or else has only resolved its image, to that digest.
        std::function<void(LaunchId, const std::string& image_digest)> on_ready;
        std::function<void(const Readiness&)> on_probed;
    };

    struct Disk {
        RawText root;
        std::string name;
    };

    virtual ~Runner() = default;

    // The launches that an earlier worker left. The listener hears of them later, never from within a call.
    virtual std::vector<api::HeldLaunch> recover(Listener listener) = 0;

    // Chooses where checkpoints go: the server's directory, if this machine has it, or else one of its own.
    virtual Disk find_disk(const RawText& servers_root) = 0;

    virtual void launch(const api::Launch& launch) = 0;
    virtual void start(LaunchId id) = 0;
    virtual void stop(const api::Stop& stop) = 0;
    virtual void set_time_limit(const api::TimeLimit& limit) = 0;
    virtual void feed(const api::InputPiece& piece) = 0;

    // Drops the records of an ended launch.
    virtual void forget(const api::Receipt& receipt) = 0;

    virtual Bytes log_size(LaunchId id, api::Stream stream) const = 0;
    virtual void note_read(const api::LogPosition& position) = 0;
    virtual api::LogPart read_log(LaunchId id, api::Stream stream, Bytes offset, Bytes count) const = 0;
};

}  // namespace berth::worker
