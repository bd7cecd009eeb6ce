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
    auto log = logs_.upper_bound(last_sent_);
    for (size_t visited = 0; !in_flight_ && visited < logs_.size(); ++visited, ++log) {
        if (log == logs_.end()) log = logs_.begin();
        if (auto piece = take_piece(log->first, log->second)) return piece;
    }
    return std::nullopt;
}

std::optional<api::ToServer> LogShipper::next_piece_of(LaunchId id) {
    for (auto log = logs_.lower_bound({id, {}}); !in_flight_ && log != logs_.end() && log->first.first == id; ++log) {
        if (auto piece = take_piece(log->first, log->second)) return piece;
    }
    return std::nullopt;
}

std::optional<api::ToServer> LogShipper::take_piece(Key key, Progress& progress) {
    const auto [id, stream] = key;
    const Bytes end = progress.file_base + runner_.log_size(id, stream);
    if (end == progress.stored) return std::nullopt;
    if (end < progress.stored) progress.file_base = progress.stored;
    api::LogPart part = runner_.read_log(id, stream, progress.stored - progress.file_base, piece_size);
    // Past a cut, the server finds a gap before the piece, and makes that the cut of its own copy.
    const Bytes offset = progress.file_base + part.offset;
    if (stream == api::Stream::out) stop_at_undelivered_switch(id, offset, part.bytes);
    if (part.bytes.empty()) return std::nullopt;
    last_sent_ = key;
    in_flight_ = offset + std::ssize(part.bytes) - progress.stored;
    return api::ToServer{.log = api::LogPosition{id, stream, offset}, .bytes = std::move(part.bytes)};
}

// The server must have a switch between stdout and stderr before it has the bytes that follow it.
void LogShipper::stop_at_undelivered_switch(LaunchId id, Bytes offset, std::string& bytes) const {
    const Bytes delivered = logs_.at({id, api::Stream::switches}).stored / api::offset_size * api::offset_size;
    if (runner_.log_size(id, api::Stream::switches) <= delivered) return;
    for (const Bytes next :
         api::decode_offsets(runner_.read_log(id, api::Stream::switches, delivered, api::offset_size).bytes))
        bytes.resize(static_cast<size_t>(std::clamp<Bytes>(next - offset, 0, std::ssize(bytes))));
}

LaunchId LogShipper::acknowledge(bool stored) {
    const auto log = logs_.find(last_sent_);
    if (stored && in_flight_ && log != logs_.end()) log->second.stored += *in_flight_;
    in_flight_.reset();
    return last_sent_.first;
}

bool LogShipper::is_delivered(LaunchId id) const {
    return std::ranges::all_of(api::all_streams, [&](api::Stream stream) {
        const auto log = logs_.find({id, stream});
        return log == logs_.end() || log->second.file_base + runner_.log_size(id, stream) == log->second.stored;
    });
}

}  // namespace berth::worker
