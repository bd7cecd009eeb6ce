#include "server/core/fleet/roster.h"

#include "base/json.h"
#include "model/resources.h"
#include "server/core/jobs/files/checkpoints.h"
#include "server/core/jobs/running/outcomes.h"
#include "server/core/jobs/running/parts.h"

namespace berth::core {

void Roster::load() {
    for (const auto& [name, record] : store().records("worker")) {
        workers_[name].record = from_json<WorkerRecord>(record);
        for (const LaunchId launch : at(name).record.presumed_lost) jobs_.presumed_lost().insert(launch);
        publish(name);
        jobs_.note_presence(name, now() + config().server.worker_timeout);
    }
}

// Tells the scheduler of a worker's present spec and state.
void Roster::publish(const std::string& name) {
    WorkerEntry& entry = workers_.at(name);
    WorkerSpec spec = entry.record.spec;
    spec.gpu = entry.record.gpu_override.value_or(spec.gpu);
    spec.drain_reason = entry.record.drain_reason;
    // One that is offline may come back upgraded, as the server's own always does.
    spec.has_other_revision = is_connected(name) && spec.revision != own_revision;
    if (entry.rented && entry.rented->awaits_others) spec.drain_reason = "the workers rented with it have yet to join";
    entry.is_drained = entry.record.is_drained(now());
    const bool cards_wanted = spec.gpu && !entry.is_drained;
    if (std::exchange(entry.cards_wanted, cards_wanted) != cards_wanted) tell(name, {.cards_wanted = cards_wanted});
    const bool takes_no_jobs = entry.record.draining || entry.leaving ||
                               (entry.rented && (entry.rented->is_leaving || entry.rented->awaits_others));
    const WorkerState state = takes_no_jobs ? WorkerState::draining : WorkerState::online;
    auto terms = entry.rented ? std::optional(entry.rented->terms) : std::nullopt;
    if (terms) terms->ends_at = entry.ends_at;
    shared().scheduler.put_worker(std::move(spec), is_connected(name) ? state : WorkerState::offline, terms);
    shared().scheduler.set_downtime(name, entry.record.downtime);
}

void Roster::save(const std::string& name) {
    store().put_record("worker", name, to_compact_json(at(name).record));
    publish(name);
}

void Roster::set_rented_standing(const std::string& name, const RentedStanding& standing) {
    if (std::exchange(workers_.at(name).rented, standing) != standing) publish(name);
}

void Roster::disconnect(SessionId session, const std::string& cause) {
    const auto name = sessions().worker_on(session);
    if (!name) return;
    shared().sessions.close(session);
    jobs_.note_presence(*name, now() + config().server.worker_timeout);
    workers_.at(*name).record.last_seen = at(*name).silence > heartbeat_interval() ? at(*name).heard_at : now();
    save(*name);
    if (!at(*name).record.spec.local) record_event({.kind = "worker_offline", .detail = *name + ": " + cause});
}

void Roster::dismiss(SessionId session, api::Dismissal dismissal) {
    disconnect(session, dismissal.reason);
    shared().outbox.messages.emplace_back(session, api::ToWorker{.dismissal = std::move(dismissal)});
    hang_up(session);
}

void Roster::hang_up(SessionId session) {
    shared().outbox.closes.push_back(session);
}

void Roster::note_leaving(const std::string& name) {
    workers_.at(name).leaving = true;
    publish(name);
}

api::InputProgress Roster::input_of(const Job& job) const {
    const auto worker =
        job.state == JobState::running ? workers_.find(job.attempts.back().part(0).worker) : workers_.end();
    if (worker == workers_.end()) return {};
    const auto known = worker->second.input.find(job.launch_of(job.attempts.back().part(0)));
    return known == worker->second.input.end() ? api::InputProgress{} : known->second;
}

void Roster::note_input(const std::string& name, LaunchId launch, api::InputProgress progress) {
    if (!jobs_.running(launch, name)) return;
    workers_.at(name).input[launch] = progress;
    shared().outbox.changed_jobs.add(IdRange::only(launch.job));
}

void Roster::note_ended(const std::string& name, LaunchId launch) {
    WorkerEntry& entry = workers_.at(name);
    entry.input.erase(launch);
    if (entry.orphans.erase(launch) == 0) return;
    shared().scheduler.vacate(name, launch, now());
    if (const auto job = jobs_.find(launch.job);
        job && job->find_part(launch) != nullptr && job->part(launch).worker == name)
        forget_stray(jobs_, launch);
    shared().outbox.workers_to_tidy.insert(name);
}

std::vector<store::JobDirectory> Roster::directories_to_remove_on(const std::string& name) const {
    // An orphan could make its directory again after that was removed.
    if (workers_.contains(name) && !at(name).orphans.empty()) return {};
    return store::stale_directories_on(store(), name);
}

// Ends the attempts of a worker that is not there to report them.
void Roster::give_up_attempts(const std::string& name, const Outcome& outcome) {
    WorkerEntry& entry = workers_.at(name);
    const auto attempts = node(name).attempts;
    for (const sched::RunningAttempt& attempt : attempts) {
        if (entry.orphans.erase(attempt.launch) > 0) {
            shared().scheduler.vacate(name, attempt.launch, now());
        } else {
            entry.record.presumed_lost.push_back(attempt.launch);
            jobs_.presumed_lost().insert(attempt.launch);
            finish_part(jobs_, jobs_.get(attempt.launch.job), attempt.launch, outcome);
        }
    }
    if (attempts.empty()) return;
    jobs_.note_presence(name);
    save(name);
}

void Roster::remove(const std::string& name, const Outcome& outcome) {
    give_up_attempts(name, outcome);
    for (const LaunchId launch : at(name).record.presumed_lost) {
        jobs_.presumed_lost().erase(launch);
        // Nothing outlasts its allocation, whereas a machine that was forgotten may still run.
        if (!at(name).record.spec.pool.empty()) forget_stray(jobs_, launch);
    }
    jobs_.note_presence(name);
    quarantine_.forget(name);
    streaks_.forget(name);
    shared().scheduler.remove_worker(name);
    store().remove_record("worker", name);
    workers_.erase(name);
}

std::string Roster::worker_named(const std::string& wanted) const {
    Strings names;
    for (const auto& [name, entry] : workers_) {
        if (names_a_worker(wanted) && sched::answers_to(entry.record.spec, wanted)) return name;
        names.push_back(name);
    }
    fail(Fault::no_such_worker, "there is no worker named '{}'{}", wanted, suggestion(wanted, names));
}

void Roster::change(const Caller& caller, const std::string& wanted, api::WorkerAction action,
                    const api::WorkerChange& change) {
    require_admin(caller, "manage workers");
    const std::string name = worker_named(wanted);
    WorkerRecord& record = workers_.at(name).record;
    std::string detail = name;
    if (action == api::WorkerAction::forget) {
        if (is_connected(name)) fail(Fault::refused, "worker {} is online; stop it first, or drain it instead", name);
        remove(name, {.ending = Ending::lost, .detail = "its worker, " + name + ", was forgotten"});
    } else if (action == api::WorkerAction::set) {
        if (!change.gpu) fail(Fault::usage, "nothing to set; give --gpu on or --gpu off");
        record.gpu_override = change.gpu;
        detail += *change.gpu ? ": gpu on" : ": gpu off";
        save(name);
    } else if (action == api::WorkerAction::drain) {
        detail = drain(name, change);
    } else {
        record.draining = false;
        record.downtime.reset();
        record.drain_reason.clear();
        save(name);
        forgive_worker(jobs_, name);
        quarantine_.release(name);
        streaks_.forget(name);
    }
    record_event({caller.user, "worker_" + code_of(action), detail});
}

}  // namespace berth::core
