#include "transfers.h"

#include <fcntl.h>
#include <unistd.h>

#include "os/files.h"
#include "transfer/checkpoint_files.h"
#include "transfer/directory_sink.h"

namespace berth::testing {
namespace {

std::string frames_of(std::string_view lines) {
    std::string stream;
    for (const std::string& line : split(lines, "\n")) {
        const size_t size = line.size() - 1;
        if (line[0] != '!') stream += {line[0], 0, 0, static_cast<char>(size >> 8), static_cast<char>(size)};
        stream.append(line, 1);
    }
    return stream;
}

void receive(std::string_view stream, transfer::Sink& sink) {
    const auto read = [&](std::span<char> into) {
        const size_t count = stream.copy(into.data(), into.size());
        stream.remove_prefix(count);
        return count;
    };
    transfer::Wire wire(read, [](std::string_view /*bytes*/) { return true; });
    wire.report_failure_of([&] { transfer::receive_files(wire, sink); });
}

}  // namespace

void feed_transfer(std::string_view lines) {
    const std::string stream = frames_of(lines);
    const os::Path scratch = std::filesystem::temp_directory_path() / fmt::format("berth-fuzz-{}", getpid());
    os::make_directory(scratch / "beside");

    transfer::DirectorySink pulled(
        scratch / "pulled", [](const os::Path& /*path*/) { return true; }, [](const auto&... /*news*/) {});
    receive(stream, pulled);
    ensure(!std::filesystem::exists(std::filesystem::symlink_status(scratch / "pulled/.git")), "git is given nothing");
    transfer::ExactSink checkpoint(scratch / "checkpoint", os::open_file("/dev/null", O_WRONLY), nullptr);
    receive(stream, checkpoint);

    for (const char* folder : {"pulled", "checkpoint"}) os::remove_quietly(scratch / folder);
    const auto others = std::ranges::distance(std::filesystem::recursive_directory_iterator(scratch));
    ensure(others == 1, "nothing is made outside the two folders");
    os::remove_quietly(scratch);
}

}  // namespace berth::testing
