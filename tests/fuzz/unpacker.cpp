#include "unpacker.h"

#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>
#include <thread>

#include "base/digest.h"
#include "os/files.h"
#include "os/unix_socket.h"
#include "snapshot/unpacker.h"

namespace berth::testing {

void feed_unpacker(std::string_view lines) {
    Strings digests;
    std::map<std::string, std::string> contents;
    for (std::string& line : split(lines, "\n")) {
        for (size_t earlier = 0; earlier < std::min<size_t>(digests.size(), 10); ++earlier)
            boost::replace_all(line, fmt::format("@{}", earlier), digests[earlier]);
        contents[digests.emplace_back(sha256_hex(line))] = snapshot::compress(line);
    }
    if (digests.empty()) return;

    const os::Path scratch = std::filesystem::temp_directory_path() / fmt::format("berth-fuzz-{}", getpid());
    const os::Path original = scratch / "original/code";
    os::make_directory(original / "data");
    const Workspace workspace{{digests.back(), {original}, {original}}, {scratch / "1/code"}};
    {
        auto [near, far] = os::socket_pair();
        const std::jthread server([&, wire = transfer::Wire(std::move(far))]() mutable {
            wire.report_failure_of(
                [&] { snapshot::serve_contents(wire, [&](const auto& digest) { return contents.at(digest); }); });
        });
        transfer::Wire wire(std::move(near));
        snapshot::Receiver receiver(wire, nullptr);
        wire.report_failure_of([&] { snapshot::build_workspace(workspace, receiver, scratch / "draft"); });
    }
    os::remove_quietly(scratch / "draft");
    const auto others = std::ranges::distance(std::filesystem::recursive_directory_iterator(scratch));
    ensure(others == 3, "nothing is made but the draft, beside original/code/data");
    os::remove_quietly(scratch);
}

}  // namespace berth::testing
