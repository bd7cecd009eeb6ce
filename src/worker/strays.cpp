#include "worker/strays.h"

#include <set>
#include <thread>

#include "keeper/termination.h"

namespace berth::worker {
namespace {

// A pid is not reused while a session bears it, so the session is the job's unless a younger process leads it.
std::optional<pid_t> session_of(const keeper::Marker& marker) {
    if (!marker.pid) return std::nullopt;
    const auto leader = os::find_process(*marker.pid);
    return leader && leader->start_ticks > marker.spawned_by_ticks ? std::nullopt : marker.pid;
}

}  // namespace

void end_strays(const keeper::Marker& marker, const os::Path& marker_path) {
    const std::string mark = fmt::format("{}={}", keeper::marker_variable, marker_path.string());
    std::set<std::pair<pid_t, int64_t>> known;  // a stray stays one when its parent dies
    const auto find_strays = [&] {
        auto strays = os::process_trees([&, session = session_of(marker)](const os::Process& process) {
            return process.session == session || known.contains(process.identity()) ||
                   os::started_with(process.pid, mark);
        });
        for (const os::Process& stray : strays) known.insert(stray.identity());
        return strays;
    };
    keeper::Termination termination(marker.custody.value().grace);
    for (auto strays = find_strays(); !strays.empty(); strays = find_strays()) {
        termination.advance(strays);
        std::this_thread::sleep_for(keeper::rescan_interval);
    }
}

}  // namespace berth::worker
