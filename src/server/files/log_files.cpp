#include "server/files/log_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <ranges>

#include "api/log_cut.h"
#include "os/files.h"

namespace berth::server {
namespace {

constexpr Bytes piece_size = 512 * kibibyte;
constexpr Bytes longest_tail = 64 * mebibyte;

// They travel in a header, which has to stay short.
constexpr int64_t most_switches_in_a_piece = 500;

// Works out which stream each byte of the piece that starts at `offset` is from. It cuts the piece short so that it
// has at most `most` switches.
void tell_streams_apart(LogPiece& piece, Bytes offset, const os::Path& file, int64_t most) {
    const auto switches_from = [&](int64_t first, int64_t count) {
        return api::decode_offsets(os::read_part(file, first * api::offset_size, count * api::offset_size));
    };
    const auto numbers = std::views::iota(int64_t{0}, os::file_size(file) / api::offset_size);
    const auto has_passed = [&](int64_t number) { return switches_from(number, 1) <= std::vector{offset}; };
    const auto passed = static_cast<int64_t>(std::ranges::partition_point(numbers, has_passed) - numbers.begin());
    piece.stream = passed % 2 == 0 ? api::Stream::out : api::Stream::err;
    for (const Bytes at : switches_from(passed, most + 1)) {
        if (at <= offset || at - offset >= std::ssize(piece.bytes)) break;
        if (std::ssize(piece.switches) < most) {
            piece.switches.push_back(at - offset);
        } else {
            piece.bytes.resize(static_cast<size_t>(at - offset));
        }
    }
}

Bytes start_of_last_lines(const os::Path& file, int64_t lines, bool as_on_a_screen) {
    constexpr Bytes longest_redrawing = 8 * mebibyte;
    const Bytes size = os::file_size(file);
    if (lines == 0) return size;
    const api::LogCut cut = api::cut_of(file);
    Bytes end = size - 1;  // a final newline starts no line
    while (end > 0 && size - end < longest_tail) {
        if (end <= cut.to) return cut.from;
        const Bytes start = std::max(cut.to, end - 64 * kibibyte);
        const std::string block = os::read_part(file, start, end - start);
        for (size_t i = block.size(); i-- > 0;) {
            // Nested progress bars go down a line and up again at each redraw, which leaves no new line.
            const std::string_view rest = std::string_view(block).substr(i);
            if (as_on_a_screen && size - end < longest_redrawing &&
                (rest.starts_with("\x1b[A") || rest.starts_with("\x1b[1A")))
                ++lines;
            if (block[i] == '\n' && --lines == 0) return start + static_cast<Bytes>(i) + 1;
        }
        end = start;
    }
    return std::max<Bytes>(0, end);
}

}  // namespace

std::string LogCursor::text() const {
    return fmt::format("{}.{}.{}", launch, out, err);
}

LogCursor LogCursor::parse(std::string_view text) {
    const Strings parts = split(text, ".");
    if (parts.size() != 3) fail(Fault::usage, "'{}' is not a cursor that the server gave", text);
    return {static_cast<int>(parse_integer(parts[0], 0, INT32_MAX)), parse_integer(parts[1], 0, INT64_MAX / 2),
            parse_integer(parts[2], 0, INT64_MAX / 2)};
}

os::Path LogFiles::path(LaunchId launch, api::Stream stream) const {
    return api::log_path(directory_, launch, stream);
}

Bytes LogFiles::size(LaunchId launch, api::Stream stream) const {
    return os::file_size(path(launch, stream));
}

// Moves the piece's cursor on to the next bytes that there are, and says which attempt and file they are in.
bool LogFiles::find_next(const Job& job, LogPiece& piece) const {
    for (size_t i = 0; i < job.attempts.size(); ++i) {
        if (piece.next.rank >= job.attempts[i].size()) continue;
        const LaunchId launch = job.launch_of(job.attempts[i].part(piece.next.rank));
        if (launch.number < piece.next.launch) continue;
        if (launch.number > piece.next.launch) piece.next = {.launch = launch.number, .rank = piece.next.rank};
        piece.attempt = static_cast<int>(i) + 1;
        for (const auto stream : {api::Stream::err, api::Stream::out}) {
            Bytes& offset = piece.next.in(stream);
            const Bytes end = size(launch, stream);
            if (end < offset) offset = 0;  // a job under a keeper of release 1.0.0 can truncate its log
            piece.stream = stream;
            if (end > offset) return true;
        }
    }
    return false;
}

std::optional<LogPiece> LogFiles::end_if_reached(const Job& job, LogCursor from) const {
    LogPiece piece{.next = from};
    return find_next(job, piece) ? std::nullopt : std::optional(piece);
}

LogPiece LogFiles::read(const Job& job, LogCursor from, bool mixed, api::Stream for_notices) const {
    LogPiece piece{.next = from};
    if (!find_next(job, piece)) return piece;
    const LaunchId launch{job.id(), piece.next.launch};
    Bytes& offset = piece.next.in(piece.stream);
    api::LogPart part = api::read_log_part(path(launch, piece.stream), offset, piece_size);
    if (part.offset > offset) {
        piece.bytes = fmt::format("\nberth: {} of output was cut here\n", format_size(part.offset - offset));
        offset = part.offset;
        piece.stream = for_notices;
        piece.follows_a_loss = true;
        // The line that the cut broke into ends on stdout too, or it would run into the next one.
        if (mixed && for_notices == api::Stream::err) {
            piece.stream = api::Stream::out;
            piece.switches = {1};
        }
        return piece;
    }
    piece.bytes = std::move(part.bytes);
    if (piece.stream == api::Stream::out)
        tell_streams_apart(piece, offset, path(launch, api::Stream::switches), mixed ? most_switches_in_a_piece : 0);
    offset += std::ssize(piece.bytes);
    return piece;
}

LogCursor LogFiles::tail(const Job& job, int rank, int64_t lines, bool as_on_a_screen) const {
    if (rank >= job.attempts.back().size()) return {.rank = rank};
    const LaunchId launch = job.launch_of(job.attempts.back().part(rank));
    return {launch.number, start_of_last_lines(path(launch, api::Stream::out), lines, as_on_a_screen),
            start_of_last_lines(path(launch, api::Stream::err), lines, as_on_a_screen), rank};
}

bool LogFiles::has_all_output(const Job& job, int rank) const {
    return std::ranges::all_of(job.attempts, [&](const Attempt& attempt) {
        if (rank >= attempt.size()) return true;
        const Outcome outcome = attempt.part(rank).outcome.value_or(Outcome{});
        return !outcome.has_lost_output &&
               size(job.launch_of(attempt.part(rank)), api::Stream::out) >= outcome.log_size;
    });
}

std::optional<Bytes> LogFiles::store(const api::LogPosition& position, std::string_view bytes, Bytes max_log,
                                     bool has_reader) const {
    const os::Path file = path(position.id, position.stream);
    os::make_directory(file.parent_path());
    if (has_reader && position.stream == api::Stream::out &&
        position.offset + std::ssize(bytes) > api::least_log_kept) {
        api::expect_reader(file);
        if (api::waits_for_reader(file, max_log)) return std::nullopt;
    }
    const os::Fd log = os::open_file(file, O_WRONLY | O_CREAT);
    const api::LogCut gap{os::file_size(file), position.offset};
    if (log && gap.size() > 0) api::widen_cut(file, gap);
    const bool is_stored = log && lseek(log.get(), position.offset, SEEK_SET) >= 0 && os::write_all(log.get(), bytes);
    if (!is_stored) fail_errno("store a job's log in " + directory_.string());
    if (position.stream == api::Stream::switches) return 0;
    // The worker holds the rest back until there is room. It has kept to max_log itself.
    if (!api::keep_within_bounds(file, max_log, std::ssize(bytes)) && max_log == 0 &&
        ftruncate(log.get(), position.offset) == 0)
        fail(Fault::system, "cannot store a job's log in {}: the disk is nearly full", directory_.string());
    return api::cut_of(file).size();
}

std::map<LaunchId, Bytes> LogFiles::make_room() const {
    const auto disk = os::disk_of(directory_);
    if (!disk || disk->available >= os::least_free_space(*disk)) return {};
    std::multimap<Bytes, os::Path, std::greater<>> logs;
    Bytes could_be_free = disk->available;
    for (const auto& folder : os::list_directory(directory_)) {
        for (const auto& name : os::list_directory(directory_ / folder)) {
            const os::Path log = directory_ / folder / name;
            const Bytes taken = name.ends_with(".out") || name.ends_with(".err") ? os::space_taken_by(log) : 0;
            if (taken <= 2 * api::least_log_kept) continue;
            logs.emplace(taken, log);
            could_be_free += taken - 2 * api::least_log_kept;
        }
    }
    std::map<LaunchId, Bytes> cuts;
    if (could_be_free < os::least_free_space(*disk)) return cuts;
    // The largest is halved, again and again, so that a log loses nothing while another is over twice its size.
    for (Bytes free = disk->available;
         !logs.empty() && free < std::min(could_be_free, 2 * os::least_free_space(*disk));) {
        const auto largest = logs.extract(logs.begin());
        const os::Path& log = largest.mapped();
        if (!api::cut_down_to(log, std::min(largest.key(), api::kept_of(log)) / 2)) continue;
        const Strings numbers = split(log.filename().native(), ".");  // the job, the launch and the stream
        if (numbers.size() == 3)
            cuts[{to_integer(numbers.at(0)).value_or(0), static_cast<int>(to_integer(numbers.at(1)).value_or(0))}] =
                api::cut_of(log).size();
        const Bytes left = largest.key() / 2;
        free += left;
        if (left > 2 * api::least_log_kept) logs.emplace(left, log);
    }
    return cuts;
}

JobId LogFiles::last_possible_job() const {
    JobId last_directory = 0;
    for (const auto& name : os::list_directory(directory_))
        last_directory = std::max(last_directory, to_integer(name).value_or(0));
    return (last_directory + 1) * api::jobs_per_log_directory - 1;
}

void LogFiles::remove(LaunchId launch) const {
    for (const auto stream : api::all_streams) api::remove_log(path(launch, stream));
}

}  // namespace berth::server
