#include "worker/log_shipper.h"

namespace berth::worker {
namespace {

constexpr Bytes piece_size = 256 * kibibyte;

}  // namespace

void LogShipper::add(LaunchId id) {
    for (const auto stream : api::all_streams) logs_.try_emplace({id, stream});
}

void LogShipper::remove(LaunchId id) {
    for (const auto stream : api::all_streams) logs_.erase({id, stream});
}

void LogShipper::resume(const std::vector<api::LogPosition>& stored) {
    in_flight_.reset();
    for (auto& [key, progress] : logs_) progress.stored = 0;
    for (const auto& position : stored) {
        if (const auto log = logs_.find({position.id, position.stream}); log != logs_.end()) {
            log->second.stored = position.offset;
        }
    }
    for (auto& [key, progress] : logs_) progress.file_base = std::min(progress.file_base, progress.stored);
}

std::optional<api::ToServer> LogShipper::next_piece() {
    if (in_flight_) return std::nullopt;
    auto log = logs_.upper_bound(last_sent_);
    for (size_t visited = 0; visited < logs_.size(); ++visited, ++log) {
        if (log == logs_.end()) log = logs_.begin();
        const auto [id, stream] = log->first;
        Progress& progress = log->second;
        const Bytes end = progress.file_base + runner_.log_size(id, stream);
        if (end == progress.stored) continue;
        if (end < progress.stored) progress.file_base = progress.stored;
        std::string bytes = runner_.read_log(id, stream, progress.stored - progress.file_base, piece_size);
        if (stream == api::Stream::out) cut_at_undelivered_switch(id, progress.stored, bytes);
        if (bytes.empty()) continue;
        last_sent_ = log->first;
        in_flight_ = std::ssize(bytes);
        return api::ToServer{.log = api::LogPosition{id, stream, progress.stored}, .bytes = std::move(bytes)};
    }
    return std::nullopt;
}

// The server must have a switch between stdout and stderr before it has the bytes that follow it.
void LogShipper::cut_at_undelivered_switch(LaunchId id, Bytes offset, std::string& bytes) const {
    const Bytes delivered = logs_.at({id, api::Stream::switches}).stored / api::switch_size * api::switch_size;
    if (runner_.log_size(id, api::Stream::switches) <= delivered) return;
    for (const Bytes next :
         api::decode_switches(runner_.read_log(id, api::Stream::switches, delivered, api::switch_size)))
        bytes.resize(static_cast<size_t>(std::clamp<Bytes>(next - offset, 0, std::ssize(bytes))));
}

void LogShipper::acknowledge(bool stored) {
    const auto log = logs_.find(last_sent_);
    if (stored && in_flight_ && log != logs_.end()) log->second.stored += *in_flight_;
    in_flight_.reset();
}

bool LogShipper::is_delivered(LaunchId id) const {
    return std::ranges::all_of(api::all_streams, [&](api::Stream stream) {
        const auto log = logs_.find({id, stream});
        return log == logs_.end() || log->second.file_base + runner_.log_size(id, stream) == log->second.stored;
    });
}

}  // namespace berth::worker
