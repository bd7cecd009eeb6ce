#include "core/worker_watch.h"

namespace berth::core {
namespace {

std::optional<Time> idle_deadline(const State& state, const std::string& name, const WorkerEntry& entry) {
    if (!entry.idle_timeout || entry.record.spec.local || !state.roster.is_connected(name)) return std::nullopt;
    const sched::Node& node = state.node(name);
    if (!node.attempts.empty() || state.pools.needs_worker(name)) return std::nullopt;
    return std::max(entry.joined_at, node.freed_at) + *entry.idle_timeout;
}

}  // namespace

void watch_workers(State& state) {
    for (const std::string& name : state.roster.send_heartbeats()) state.pools.note_silent(name);
    for (const auto& [name, entry] : state.roster.workers()) {
        const auto deadline = idle_deadline(state, name, entry);
        if (!deadline || *deadline > state.now()) continue;
        state.pools.note_idle(name);
        state.roster.dismiss(state.sessions().of(name)->id,
                             {"it was idle for " + format_duration(entry.idle_timeout.value())});
    }
}

std::optional<Time> next_worker_deadline(const State& state) {
    std::optional<Time> next = state.roster.next_heartbeat();
    for (const auto& [name, entry] : state.roster.workers()) {
        if (const auto deadline = idle_deadline(state, name, entry))
            next = std::min(next.value_or(*deadline), *deadline);
    }
    return next;
}

}  // namespace berth::core
