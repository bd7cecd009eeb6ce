// How the roster finds out that a worker has gone without a word.
#include "server/core/fleet/roster.h"

namespace berth::core {
namespace {

constexpr int heartbeats_until_offline = 3;

}  // namespace

Duration Roster::heartbeat_interval() const {
    return std::clamp<Duration>(config().server.worker_timeout / 10, 100ms, 5s);
}

bool Roster::needs_heartbeats(const std::string& name) const {
    const WorkerSpec& spec = at(name).record.spec;
    return is_connected(name) ? !spec.local : !node(name).attempts.empty() || !spec.pool.empty();
}

// True if the worker has been silent for too long.
bool Roster::count_silence(const std::string& name) {
    const Duration interval = heartbeat_interval();
    const Duration silence = workers_.at(name).silence += interval;
    if (is_connected(name) && silence > (heartbeats_until_offline + 1) * interval) {
        const SessionId session = sessions().of(name)->id;
        hang_up(session);
        jobs_.note_silence(name);
        disconnect(session, "it fell silent");
    }
    tell(name, {});
    // The silence may have begun a heartbeat before the cut, and a worker takes up to another to redial.
    const Duration timeout = config().server.worker_timeout;
    if (is_connected(name) || silence <= timeout + 3 * interval) return false;
    give_up_attempts(name,
                     {.ending = Ending::lost,
                      .detail = fmt::format("its worker, {}, was silent for over {}", name, format_duration(timeout))});
    return true;
}

Strings Roster::send_heartbeats() {
    // Silence is counted in beats. However long the server was asleep or away, that is one beat.
    if (now() >= heartbeat_at_ && now() < heartbeat_at_ + heartbeat_interval()) return {};
    heartbeat_at_ = now();
    Strings silent;
    for (const auto& [name, entry] : workers_) {
        if (needs_heartbeats(name) && count_silence(name)) silent.push_back(name);
    }
    return silent;
}

std::optional<Time> Roster::next_heartbeat() const {
    if (std::ranges::none_of(workers_, [&](const auto& entry) { return needs_heartbeats(entry.first); }))
        return std::nullopt;
    return std::min(heartbeat_at_, now()) + heartbeat_interval();
}

}  // namespace berth::core
