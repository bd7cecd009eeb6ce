#include "core/reports.h"

#include "core/dispatch.h"
#include "core/memory_use.h"
#include "core/outcomes.h"
#include "core/pools.h"
#include "core/restore.h"
#include "core/roster.h"
#include "model/resources.h"

namespace berth::core {
namespace {

// Only the driver's UUIDs tell; declared cards have none.
bool offers_a_card_of(const WorkerSpec& one, const WorkerSpec& other) {
    return one.gpu && other.gpu && std::ranges::any_of(one.cards, [&](const Card& card) {
               const bool is_real = card.uuid.starts_with("GPU-") || card.uuid.starts_with("MIG-");
               return is_real && std::ranges::count(other.cards, card.uuid, &Card::uuid) > 0;
           });
}

std::optional<std::string> objection_to_cards(const State& state, const WorkerSpec& spec) {
    for (const auto& [id, node] : state.scheduler.fleet().nodes()) {
        const bool is_in_use = node.state != WorkerState::offline || !node.tenants.empty();
        if (node.spec.name != spec.name && is_in_use && offers_a_card_of(spec, node.spec)) {
            return fmt::format("worker {} already offers one of its cards; give each its own with `devices`",
                               node.spec.name);
        }
    }
    return std::nullopt;
}

std::optional<std::string> objection_to(const State& state, const api::Hello& hello, const Credential& credential) {
    const std::string& name = hello.spec.name;
    if (is_host_wildcard(name)) return fmt::format("'{}' has a meaning for --host; choose another --name", name);
    for (const auto& [other, member] : state.workers) {
        if (lower(other) != lower(name) || credential.local) continue;
        const bool is_servers_own = member.record.spec.local && state.config.server.local_worker;
        if (is_servers_own || (member.session && member.record.spool_id != hello.spool_id) || other != name) {
            return fmt::format("a worker named '{}' has already joined, from {}; give this one another --name", other,
                               member.record.spec.host);
        }
    }
    if (credential.local) return std::nullopt;
    const sched::Node* namesake = state.scheduler.fleet().find(name);
    if (namesake != nullptr && !namesake->tenants.empty() && state.workers.at(name).record.spool_id != hello.spool_id) {
        return fmt::format(
            "another worker named '{0}', on {1}, is offline with jobs running; give this one another "
            "--name, or run `berth workers forget {0}` if that one is gone",
            name, namesake->spec.host);
    }
    return credential.pool.empty() ? objection_to_cards(state, hello.spec)
                                   : pool_objection_to(state, credential.pool, name);
}

// The server's own worker may come back under another name, with the jobs that it had.
void inherit_from_former_self(State& state, const std::string& name) {
    const auto former = std::ranges::find_if(
        state.workers, [&](const auto& entry) { return entry.second.record.spec.local && entry.first != name; });
    if (former == state.workers.end()) return;
    const std::string former_name = former->first;
    if (former->second.session) disconnect_worker(state, *former->second.session, "it was renamed");
    give_up_attempts(state, former_name,
                     {.ending = Ending::lost, .detail = "its worker, " + former_name + ", was replaced"});
    std::ranges::copy(former->second.record.presumed_lost,
                      std::back_inserter(state.workers[name].record.presumed_lost));
    remove_worker(state, former_name);
}

// The server's attempts on this worker: each is there, or never arrived, or went down with the machine.
void reconcile_attempts(State& state, const api::Hello& hello) {
    const std::string& name = hello.spec.name;
    const auto tenants = state.scheduler.fleet().find(name)->tenants;
    for (const sched::Tenant& tenant : tenants) {
        const Job job = get_job(state, tenant.launch.job);
        const Attempt& attempt = job.attempts.back();
        if (hello.holds(tenant.launch)) {
            if (attempt.stopping) tell(state, name, {.stop = api::Stop{tenant.launch, *attempt.stopping}});
        } else if (attempt.epoch != hello.epoch()) {
            const char* cause =
                attempt.epoch.empty() ? "it ended after the backup that was restored" : "its machine restarted";
            finish_attempt(state, job, {.ending = Ending::lost, .detail = cause});
        } else if (attempt.stopping ||
                   missing_ability(hello.spec.abilities, request_of(job, *batch_of(state, job.batch)))) {
            finish_attempt(state, job, {.ending = Ending::withdrawn});
        } else {
            send_launch(state, job);
        }
    }
}

// The worker's launches whose jobs have moved on. They hold their room until they have stopped.
void stop_orphans(State& state, const api::Hello& hello) {
    const std::string& name = hello.spec.name;
    for (const auto& [launch, claim] : hello.launches) {
        if (job_running(state, launch, name)) continue;
        reserve_number_of(state, launch);
        state.workers.at(name).orphans.insert(launch);
        state.scheduler.occupy(name, {.launch = launch, .claim = claim, .stopping = true, .started_at = state.now});
        tell(state, name, {.stop = api::Stop{launch, StopCause::superseded}});
    }
}

void join(State& state, SessionId session, const Credential& credential, const api::Hello& hello,
          const LogSize& log_size) {
    const std::string& name = hello.spec.name;
    if (credential.local) inherit_from_former_self(state, name);
    Member& member = state.workers[name];
    if (member.session) {
        state.sessions.erase(*member.session);
        state.outbox.closes.push_back(*member.session);
    }
    for (const LaunchId orphan : member.orphans) state.scheduler.vacate(name, orphan, state.now);
    // `workers set` lasts until the worker's own config says something new.
    if (member.record.spec.gpu != hello.spec.gpu) member.record.gpu_override.reset();
    const auto presumed_lost = std::exchange(member.record.presumed_lost, {});
    member = {.record = member.record,
              .session = session,
              .epoch = hello.epoch(),
              .idle_timeout = hello.idle_timeout,
              .idle_since = state.now,
              .has_run_a_job = member.has_run_a_job || !hello.launches.empty()};
    state.rules_changed = state.rules_changed || member.record.spec.cards != hello.spec.cards;
    member.record.spool_id = hello.spool_id;
    member.record.spec = hello.spec;
    member.record.spec.local = credential.local;
    member.record.spec.pool = credential.pool;
    if (hello.time_left) member.ends_at = state.now + *hello.time_left;
    state.sessions[session] = name;
    if (!credential.local) {
        member.record.last_seen = state.now;
        record_event(state, {.kind = "worker_joined", .detail = name + ", from " + hello.spec.host});
    }
    api::Welcome welcome{heartbeat_interval(state.config)};
    for (const auto& held : hello.launches) {
        for (const auto stream : api::all_streams) {
            // An empty one is left out, since a worker of release 1.0.0 does not know every stream.
            if (const Bytes size = log_size(held.id, stream); size > 0) welcome.logs.push_back({held.id, stream, size});
        }
    }
    tell(state, name, {.welcome = std::move(welcome)});
    note_joined_worker(state, member);
    save_worker(state, name);
    for (const LaunchId launch : presumed_lost) revive_attempt(state, launch, hello);
    reconcile_attempts(state, hello);
    stop_orphans(state, hello);
    forgive_worker(state, name);
    take_readings(state, name, hello.readings);
}

void on_started(State& state, const std::string& worker, const api::Started& started) {
    const auto before = job_running(state, started.id, worker);
    if (!before || before->attempts.back().pid == started.pid) return;
    Job job = *before;
    job.attempts.back().pid = started.pid;
    job.attempts.back().commit = started.commit;
    update(state, *before, job);
}

void on_ended(State& state, const std::string& worker, api::Ended ended) {
    Member& member = state.workers.at(worker);
    member.input.erase(ended.id);
    if (member.orphans.erase(ended.id) > 0) {
        state.scheduler.vacate(worker, ended.id, state.now);
        state.needs_pass = true;
    } else if (const auto job = job_running(state, ended.id, worker)) {
        const auto stopped = ended.outcome.stopped;
        if (stopped == StopCause::shutdown)
            ended.outcome.detail = describe_host(state, member) + " was shut down or cancelled";
        if (stopped == StopCause::allocation_end)
            ended.outcome.detail = describe_host(state, member) + " reached its time limit";
        finish_attempt(state, *job, std::move(ended.outcome), ended.commit);
    }
    tell(state, worker, {.receipt = api::Receipt{ended.id, !state.unfinished.overlaps(IdRange::only(ended.id.job))}});
}

void on_cards(State& state, const std::string& worker, const CardReport& report) {
    Member& member = state.workers.at(worker);
    WorkerSpec spec = member.record.spec;
    spec.take_cards_from(report);
    if (spec.cards != member.record.spec.cards) {
        // Cards can appear after a worker has joined.
        const auto objection = spec.local || !spec.pool.empty() ? std::nullopt : objection_to_cards(state, spec);
        if (objection) return dismiss(state, member.session.value(), {*objection, true});
        state.rules_changed = true;
    }
    if (std::exchange(member.record.spec, spec) != spec) save_worker(state, worker);
    take_readings(state, worker, report.readings);
}

}  // namespace

void receive(State& state, SessionId session, const Credential& credential, const api::ToServer& message,
             const LogSize& log_size) {
    if (message.hello && !state.sessions.contains(session)) {
        if (const auto objection = objection_to(state, *message.hello, credential)) {
            return dismiss(state, session, {*objection, true});
        }
        join(state, session, credential, *message.hello, log_size);
    }
    const auto entry = state.sessions.find(session);
    if (entry == state.sessions.end()) return state.outbox.closes.push_back(session);
    const std::string worker = entry->second;
    Member& member = state.workers.at(worker);
    member.silence = {};
    if (message.started) on_started(state, worker, *message.started);
    if (message.ended) on_ended(state, worker, *message.ended);
    if (const auto& taken = message.input_taken; taken && job_running(state, taken->id, worker))
        member.input[taken->id] = taken->progress;
    if (message.cards) on_cards(state, worker, *message.cards);
    if (message.leaving) {
        member.leaving = true;
        note_leaving_worker(state, member);
        publish_worker(state, worker);
    }
}

LogPieceFate fate_of_log_piece(State& state, SessionId session, LaunchId launch) {
    const auto entry = state.sessions.find(session);
    if (entry == state.sessions.end()) return LogPieceFate::ignore;
    const auto job = find_job(state, launch.job);
    const bool owns_it = job && std::ranges::any_of(job->attempts, [&](const Attempt& attempt) {
                             return attempt.launch == launch.number && attempt.worker == entry->second;
                         });
    return owns_it ? LogPieceFate::store : LogPieceFate::discard;
}

}  // namespace berth::core
