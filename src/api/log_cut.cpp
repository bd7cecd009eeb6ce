#include "api/log_cut.h"

#include <fcntl.h>
#include <sys/file.h>

#include "api/log_format.h"

namespace berth::api {

namespace {

// Widens a cut a little, so that no part of a line passes for a whole one.
LogCut between_lines(const os::Path& log, LogCut cut) {
    const Bytes reach = std::min(cut.from, kibibyte);
    const size_t before = os::read_part(log, cut.from - reach, reach).rfind('\n');
    if (before != std::string::npos) cut.from += static_cast<Bytes>(before) + 1 - reach;
    const std::string following = os::read_part(log, cut.to, kibibyte);
    if (const size_t after = following.find('\n'); after != std::string::npos && after + 1 < following.size())
        cut.to += static_cast<Bytes>(after) + 1;
    return cut;
}

}  // namespace

os::Path cut_record_of(const os::Path& log) {
    return log.native() + ".cut";
}

LogCut cut_of(const os::Path& log) {
    const auto ends = decode_offsets(os::read_part(cut_record_of(log), 0, 2 * offset_size));
    return ends.size() == 2 ? LogCut{ends[0], ends[1]} : LogCut{};
}

Bytes kept_of(const os::Path& log) {
    return os::file_size(log) - cut_of(log).size();
}

// A keeper and the server may both cut one log, so they take turns.
bool widen_cut(const os::Path& log, LogCut wanted) {
    const os::Fd file = os::open_file(log, O_WRONLY);
    const auto punch = [&](LogCut hole) {
        return fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, hole.from, hole.size()) == 0;
    };
    // A hole far past the end harms nothing, and shows whether there can be holes at all.
    if (!file || !punch({Bytes{1} << 40, (Bytes{1} << 40) + 1})) return false;
    const os::Fd record = os::open_file(cut_record_of(log), O_WRONLY | O_CREAT);
    if (!record || flock(record.get(), LOCK_EX) != 0) return false;
    const LogCut old = cut_of(log);
    const LogCut cut = old.size() == 0 ? wanted : LogCut{std::min(old.from, wanted.from), std::max(old.to, wanted.to)};
    const auto note = [&] { return os::write_all(record.get(), encode_offset(cut.from) + encode_offset(cut.to)); };
    // The record goes first, so that no reader takes the hole for output. On a full disk only the hole makes room for
    // it.
    const bool is_noted = note();
    return punch(cut) && (is_noted || note());
}

bool cut_down_to(const os::Path& log, Bytes keep) {
    keep = std::max(keep, least_log_kept);
    const LogCut old = cut_of(log);
    const Bytes size = os::file_size(log);
    if (size - old.size() <= keep) return true;
    const Bytes start_kept = old.size() == 0 ? keep / 2 : std::min(old.from, keep / 2);
    return widen_cut(log, between_lines(log, {start_kept, size - (keep - start_kept)}));
}

bool keep_within_bounds(const os::Path& log, Bytes max_log, Bytes added) {
    if (max_log > 0 && !cut_down_to(log, max_log)) return false;
    const auto disk = os::disk_of(log);
    if (!disk || disk->available >= os::least_free_space(*disk)) return true;
    const Bytes kept = kept_of(log);
    return cut_down_to(log, kept > os::least_free_space(*disk) ? kept / 2 : kept - added);
}

// The cut is looked up after the bytes are read, since it may grow meanwhile.
LogPart read_log_part(const os::Path& log, Bytes offset, Bytes count) {
    while (true) {
        std::string bytes = os::read_part(log, offset, count);
        const LogCut cut = cut_of(log);
        if (offset < cut.from) bytes.resize(std::min(bytes.size(), static_cast<size_t>(cut.from - offset)));
        if (offset < cut.from || offset >= cut.to) return {offset, std::move(bytes)};
        offset = cut.to;
    }
}

}  // namespace berth::api
