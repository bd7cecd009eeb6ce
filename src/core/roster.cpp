#include "core/roster.h"

#include "base/json.h"
#include "core/actions.h"
#include "core/dispatch.h"
#include "core/outcomes.h"
#include "core/pools.h"
#include "model/resources.h"

namespace berth::core {
namespace {

constexpr int heartbeats_until_offline = 3;

const sched::Node& node_of(const State& state, const std::string& name) {
    return *state.scheduler.fleet().find(name);
}

std::string worker_named(const State& state, const std::string& wanted) {
    Strings names;
    for (const auto& [name, member] : state.workers) {
        if (names_a_worker(wanted) && sched::answers_to(member.record.spec, wanted)) return name;
        names.push_back(name);
    }
    fail(Fault::no_such_worker, "there is no worker named '{}'{}", wanted, suggestion(wanted, names));
}

bool needs_heartbeats(const State& state, const std::string& name, const Member& member) {
    if (member.session) return !member.record.spec.local;
    return !node_of(state, name).tenants.empty() || !member.record.spec.pool.empty();
}

std::optional<Time> idle_deadline(const State& state, const std::string& name, const Member& member) {
    if (!member.session || !member.idle_timeout || member.record.spec.local) return std::nullopt;
    if (!node_of(state, name).tenants.empty() || pool_needs_worker(state, member)) return std::nullopt;
    return member.idle_since + *member.idle_timeout;
}

void count_silence(State& state, const std::string& name, Duration observed) {
    Member& member = state.workers.at(name);
    const Duration interval = heartbeat_interval(state.config);
    member.silence += observed;
    if (member.session && member.silence > (heartbeats_until_offline + 1) * interval) {
        state.outbox.closes.push_back(*member.session);
        disconnect_worker(state, *member.session, "it fell silent");
    }
    tell(state, name, {});
    // The silence may have begun a heartbeat before the cut, and a worker takes up to another to redial.
    const Duration timeout = state.config.server.worker_timeout;
    if (member.session || member.silence <= timeout + 3 * interval) return;
    give_up_attempts(state, name,
                     {.ending = Ending::lost,
                      .detail = fmt::format("its worker, {}, was silent for over {}", name, format_duration(timeout))});
    note_silent_worker(state, member);
}

}  // namespace

void load_workers(State& state) {
    for (const auto& [name, record] : state.store.records("worker")) {
        state.workers[name].record = from_json<WorkerRecord>(record);
        publish_worker(state, name);
    }
}

void publish_worker(State& state, const std::string& name) {
    Member& member = state.workers.at(name);
    WorkerSpec spec = member.record.spec;
    spec.gpu = member.record.gpu_override.value_or(spec.gpu);
    const bool cards_wanted = spec.gpu && !member.record.draining;
    if (std::exchange(member.cards_wanted, cards_wanted) != cards_wanted)
        tell(state, name, {.cards_wanted = cards_wanted});
    const bool takes_no_jobs = member.record.draining || member.leaving || pool_withholds_worker(state, member);
    const WorkerState standing = takes_no_jobs ? WorkerState::draining : WorkerState::online;
    state.scheduler.put_worker(std::move(spec), member.session ? standing : WorkerState::offline,
                               lease_of(state, member));
    state.needs_pass = true;
}

void save_worker(State& state, const std::string& name) {
    state.store.put_record("worker", name, to_compact_json(state.workers.at(name).record));
    publish_worker(state, name);
}

void disconnect_worker(State& state, SessionId session, const std::string& cause) {
    const auto entry = state.sessions.extract(session);
    if (!entry) return;
    Member& member = state.workers.at(entry.mapped());
    member.session.reset();
    member.record.last_seen = state.now;
    save_worker(state, entry.mapped());
    if (!member.record.spec.local)
        record_event(state, {.kind = "worker_offline", .detail = entry.mapped() + ": " + cause});
}

void dismiss(State& state, SessionId session, api::Dismissal dismissal) {
    disconnect_worker(state, session, dismissal.reason);
    state.outbox.messages.emplace_back(session, api::ToWorker{.dismissal = std::move(dismissal)});
    state.outbox.closes.push_back(session);
}

void give_up_attempts(State& state, const std::string& name, const Outcome& outcome) {
    Member& member = state.workers.at(name);
    const auto tenants = node_of(state, name).tenants;
    for (const sched::Tenant& tenant : tenants) {
        if (member.orphans.erase(tenant.launch) > 0) {
            state.scheduler.vacate(name, tenant.launch, state.now);
        } else {
            member.record.presumed_lost.push_back(tenant.launch);
            finish_attempt(state, get_job(state, tenant.launch.job), outcome);
        }
    }
    if (!tenants.empty()) save_worker(state, name);
}

void remove_worker(State& state, const std::string& name) {
    state.scheduler.remove_worker(name);
    state.store.remove_record("worker", name);
    state.workers.erase(name);
    state.needs_pass = true;
}

void change_worker(State& state, const Caller& caller, const std::string& wanted, api::WorkerAction action,
                   const api::WorkerChange& change) {
    require_admin(caller, "manage workers");
    const std::string name = worker_named(state, wanted);
    Member& member = state.workers.at(name);
    std::string detail = name;
    if (action == api::WorkerAction::forget) {
        if (member.session) fail(Fault::refused, "worker {} is online; stop it first, or drain it instead", name);
        give_up_attempts(state, name, {.ending = Ending::lost, .detail = "its worker, " + name + ", was forgotten"});
        remove_worker(state, name);
    } else if (action == api::WorkerAction::set) {
        if (!change.gpu) fail(Fault::usage, "nothing to set; give --gpu on or --gpu off");
        member.record.gpu_override = change.gpu;
        detail += *change.gpu ? ": gpu on" : ": gpu off";
        save_worker(state, name);
    } else {
        member.record.draining = action == api::WorkerAction::drain;
        save_worker(state, name);
        if (!member.record.draining) forgive_worker(state, name);
    }
    record_event(state, {caller.user, "worker_" + code_of(action), detail});
}

Duration heartbeat_interval(const Config& config) {
    return std::clamp<Duration>(config.server.worker_timeout / 10, 100ms, 5s);
}

void watch_workers(State& state) {
    const Duration interval = heartbeat_interval(state.config);
    // Silence is counted in beats. However long the server was asleep or away, that is one beat.
    const bool beat_is_due = state.now >= state.heartbeat_at + interval || state.now < state.heartbeat_at;
    if (beat_is_due) state.heartbeat_at = state.now;
    for (auto& [name, member] : state.workers) {
        if (beat_is_due && needs_heartbeats(state, name, member)) count_silence(state, name, interval);
        const auto deadline = idle_deadline(state, name, member);
        if (!deadline || *deadline > state.now) continue;
        note_idle_worker(state, member);
        dismiss(state, member.session.value(), {"it was idle for " + format_duration(member.idle_timeout.value())});
    }
}

std::optional<Time> next_worker_deadline(const State& state) {
    Time next = Time::max();
    for (const auto& [name, member] : state.workers) {
        if (needs_heartbeats(state, name, member)) {
            next = std::min(next, std::min(state.heartbeat_at, state.now) + heartbeat_interval(state.config));
        }
        next = std::min(next, idle_deadline(state, name, member).value_or(next));
    }
    return next == Time::max() ? std::nullopt : std::optional(next);
}

}  // namespace berth::core
