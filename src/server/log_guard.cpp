#include "server/log_guard.h"

namespace berth::server {
namespace {

constexpr Duration shortest_pause = 2s;
// Going through many logs is slow, and may be in vain, so it gets only a small part of the time.
constexpr int pause_for_each_unit_of_work = 20;

}  // namespace

void LogGuard::keep_watch() {
    const core::State& state = core_.state();
    if (is_watching_ || (state.jobs.count_unfinished(JobState::running) == 0 && !state.lack_of_room())) return;
    is_watching_ = true;
    timer_.start(shortest_pause, [this] { look(); });
}

void LogGuard::look() {
    const auto cuts = std::make_shared<std::map<LaunchId, Bytes>>();
    const auto note_cuts = [this, cuts, began = std::chrono::steady_clock::now()] {
        for (const auto& cut : *cuts)
            core_.transact([&](core::State& state) { state.jobs.note_log_cut(cut.first, cut.second); });
        timer_.start(
            std::chrono::ceil<Duration>(std::chrono::steady_clock::now() - began) * pause_for_each_unit_of_work,
            [this] {
                is_watching_ = false;
                keep_watch();
            });
    };
    loop_.offload([cuts, logs = logs_] { *cuts = logs.make_room(); }, lifetime_.guard(note_cuts));
}

}  // namespace berth::server
