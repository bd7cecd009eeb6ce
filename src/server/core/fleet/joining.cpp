// How the roster lets a worker in, and squares what the worker runs with what the server thinks it runs.
#include "model/resources.h"
#include "server/core/fleet/roster.h"
#include "server/core/jobs/files/checkpoints.h"
#include "server/core/jobs/running/dispatch.h"
#include "server/core/jobs/running/launches.h"
#include "server/core/jobs/running/memory_use.h"
#include "server/core/jobs/running/outcomes.h"
#include "server/core/jobs/running/parts.h"
#include "server/core/jobs/table/restore.h"

namespace berth::core {
namespace {

constexpr int64_t most_workers = 20'000;
constexpr int64_t most_workers_for_one_user = 250;

// Only the driver's UUIDs tell; declared cards have none.
bool offers_a_card_of(const WorkerSpec& one, const WorkerSpec& other) {
    return one.gpu && other.gpu && std::ranges::any_of(one.cards, [&](const Card& card) {
               const bool is_real = card.uuid.starts_with("GPU-") || card.uuid.starts_with("MIG-");
               return is_real && std::ranges::count(other.cards, card.uuid, &Card::uuid) > 0;
           });
}

// Whether a worker is local or rented, and whose jobs it may take, follows from how it got in, whatever it says.
WorkerSpec spec_of(const api::Hello& hello, const Credential& credential) {
    WorkerSpec spec = hello.spec;
    spec.local = credential.local;
    spec.pool = credential.pool;
    spec.only_for = credential.only_for;
    return spec;
}

bool holds_an_attempt_of(const sched::Node& node, const api::Hello& hello) {
    return std::ranges::any_of(hello.launches,
                               [&](const api::HeldLaunch& held) { return node.attempt(held.id) != nullptr; });
}

// A worker whose token is for one user is not believed about any other job.
bool is_within(const JobTable& jobs, const Credential& credential, LaunchId launch) {
    if (credential.only_for.empty()) return true;
    const auto job = jobs.find(launch.job);
    return job && jobs.batch(job->batch)->request.user == credential.only_for;
}

std::string why_it_is_gone(const AttemptPart& part, const api::Hello& hello) {
    if (part.epoch.empty()) return "it ended after the backup that was restored";
    return part.epoch.ends_with("/" + hello.boot_id) ? "its worker's record of it was removed"
                                                     : "its machine restarted";
}

api::Welcome welcome_for(const api::Hello& hello, Duration heartbeat_interval, const LogSize& log_size) {
    api::Welcome welcome{heartbeat_interval};
    for (const auto& held : hello.launches) {
        for (const auto stream : api::all_streams) {
            if (const Bytes size = log_size(held.id, stream); size > 0) welcome.logs.push_back({held.id, stream, size});
        }
    }
    return welcome;
}

}  // namespace

std::optional<std::string> Roster::objection_to_cards(const WorkerSpec& spec) const {
    if (spec.local || !spec.pool.empty()) return std::nullopt;
    for (const auto& [id, other] : scheduler().fleet().nodes()) {
        const bool is_in_use = other.state != WorkerState::offline || !other.attempts.empty();
        if (other.spec.name != spec.name && is_in_use && offers_a_card_of(spec, other.spec)) {
            return fmt::format("worker {} already offers one of its cards; give each its own with `devices`",
                               other.spec.name);
        }
    }
    return std::nullopt;
}

std::optional<std::string> Roster::objection_to(const api::Hello& hello, const Credential& credential) const {
    const std::string& name = hello.spec.name;
    if (is_host_wildcard(name)) return fmt::format("'{}' has a meaning for --host; choose another --name", name);
    if (credential.local) return std::nullopt;
    for (const auto& [other, entry] : workers_) {
        if (lower(other) != lower(name)) continue;
        const bool is_servers_own = entry.record.spec.local && config().server.local_worker;
        // One whose spool was removed is still known by the jobs that it runs.
        const bool is_another_worker = entry.record.spool_id != hello.spool_id &&
                                       (is_connected(other) || !holds_an_attempt_of(node(other), hello));
        const bool is_beyond_its_token =
            !credential.only_for.empty() && entry.record.spec.sole_user() != credential.only_for;
        if (is_servers_own || is_beyond_its_token || (is_connected(other) && is_another_worker) || other != name) {
            return fmt::format("a worker named '{}' has already joined, from {}; give this one another --name", other,
                               entry.record.spec.host);
        }
        if (is_another_worker && !node(name).attempts.empty()) {
            return fmt::format(
                "another worker named '{0}', on {1}, is offline with jobs running; give this one another "
                "--name, or run `berth workers forget {0}` if that one is gone",
                name, entry.record.spec.host);
        }
    }
    const auto is_alike = [&](const auto& entry) { return entry.second.record.spec.only_for == credential.only_for; };
    const int64_t most = credential.only_for.empty() ? most_workers : most_workers_for_one_user;
    if (!workers_.contains(name) && std::ranges::count_if(workers_, is_alike) >= most)
        return fmt::format("the limit of {} such workers is reached; `berth workers forget` removes one that is gone",
                           most);
    return objection_to_cards(spec_of(hello, credential));
}

// The server's own worker may come back under another name, with the jobs that it had.
void Roster::inherit_from_former_self(const std::string& name) {
    const auto former = std::ranges::find_if(
        workers_, [&](const auto& entry) { return entry.second.record.spec.local && entry.first != name; });
    if (former == workers_.end()) return;
    const std::string former_name = former->first;
    if (const Session* session = sessions().of(former_name)) disconnect(session->id, "it was renamed");
    const Outcome lost{.ending = Ending::lost, .detail = "its worker, " + former_name + ", was replaced"};
    give_up_attempts(former_name, lost);
    std::ranges::copy(former->second.record.presumed_lost, std::back_inserter(workers_[name].record.presumed_lost));
    remove(former_name, lost);
}

// Each of the server's attempts on this worker is there, or never arrived, or went down with the machine.
void Roster::reconcile_attempts(const api::Hello& hello) {
    const std::string& name = hello.spec.name;
    for (const sched::RunningAttempt& running : std::vector(node(name).attempts)) {
        const Job job = jobs_.get(running.launch.job);
        const AttemptPart& part = job.part(running.launch);
        if (hello.holds(running.launch)) {
            if (part.has_new_time_limit)
                tell(name, {.time_limit = api::TimeLimit{running.launch, job.request.value().time}});
            if (part.stopping) tell(name, {.stop = api::Stop{running.launch, as_told_to_workers(*part.stopping)}});
        } else if (part.epoch != hello.epoch() || part.pid || part.vacated) {
            finish_part(jobs_, job, running.launch, {.ending = Ending::lost, .detail = why_it_is_gone(part, hello)});
        } else if (part.stopping || part.disk.empty() || part.disk != hello.spec.disk) {
            finish_part(jobs_, job, running.launch, {.ending = Ending::withdrawn});
        } else {
            // Its worker will make its draft anew, and the other parts have to wait for that.
            Job unready = job;
            if (std::exchange(unready.part(running.launch).is_ready, false)) jobs_.update(job, unready);
            send_launch(jobs_, unready, job.attempts.back().rank_of(part));
        }
    }
}

// The worker may run launches whose jobs have moved on. They keep their room until they have stopped.
void Roster::stop_orphans(const api::Hello& hello, const Credential& credential) {
    const std::string& name = hello.spec.name;
    for (const auto& [launch, claim] : hello.launches) {
        if (jobs_.running(launch, name)) continue;
        if (is_within(jobs_, credential, launch)) reserve_number_of(jobs_, launch);
        workers_.at(name).orphans.insert(launch);
        shared().scheduler.occupy(name, {.launch = launch, .claim = claim, .stopping = true, .started_at = now()});
        // It may save, unless a later attempt of its job has begun.
        const auto job = jobs_.find(launch.job);
        const bool has_successor = job && !job->attempts.empty() && job->attempts.back().first_launch() > launch.number;
        tell(name, {.stop = api::Stop{launch, has_successor ? StopCause::superseded : StopCause::cancel}});
    }
}

bool Roster::ask_to_test_disk(SessionId session, const api::Hello& hello) {
    const RawText root{identity().checkpoint_root};
    if (hello.spec.revision == 0 || hello.tested_root == root) return false;
    shared().outbox.messages.emplace_back(session, api::ToWorker{.test_root = root});
    return true;
}

void Roster::join(SessionId session, const Credential& credential, const api::Hello& hello, const LogSize& log_size) {
    const std::string& name = hello.spec.name;
    if (credential.local) inherit_from_former_self(name);
    if (const Session* earlier = sessions().of(name)) {
        hang_up(earlier->id);
        shared().sessions.close(earlier->id);
    }
    shared().sessions.open(name, {session, hello.epoch(), hello.link});

    jobs_.note_presence(name);
    WorkerEntry& entry = workers_[name];
    for (const LaunchId orphan : entry.orphans) shared().scheduler.vacate(name, orphan, now());
    entry = {.record = entry.record, .joined_at = now(), .heard_at = now(), .idle_timeout = hello.idle_timeout};
    if (hello.time_left) entry.ends_at = now() + *hello.time_left;
    WorkerRecord& record = entry.record;
    // `workers set` lasts until the worker's own config says something new.
    if (record.spec.gpu != hello.spec.gpu) record.gpu_override.reset();
    if (record.spec.cards != hello.spec.cards) jobs_.request_approval_review();
    const auto presumed_lost = std::exchange(record.presumed_lost, {});
    record.spool_id = hello.spool_id;
    record.spec = spec_of(hello, credential);
    record.last_seen = {};
    if (record.downtime && record.downtime->is_over(now())) record.drain_reason.clear();
    if (!credential.local) record_event({.kind = "worker_joined", .detail = name + ", from " + hello.spec.host});
    const auto size_if_within = [&](LaunchId launch, api::Stream stream) {
        return is_within(jobs_, credential, launch) ? log_size(launch, stream) : 0;
    };
    tell(name, {.welcome = welcome_for(hello, heartbeat_interval(), size_if_within)});
    save(name);

    for (const LaunchId launch : presumed_lost) {
        jobs_.presumed_lost().erase(launch);
        revive_attempt(jobs_, launch, hello);
        if (!hello.holds(launch)) forget_stray(jobs_, launch);
    }
    reconcile_attempts(hello);
    stop_orphans(hello, credential);
    forgive_worker(jobs_, name);
    shared().outbox.workers_to_tidy.insert(name);
    if (hello.spec.pool.empty() && store().measure_partial_holdings_again())
        shared().outbox.has_holdings_to_measure = true;
    take_readings(name, hello.readings);
    quarantine_.note_joined(name);
}

void Roster::note_cards(const std::string& name, const CardReport& report) {
    WorkerRecord& record = workers_.at(name).record;
    WorkerSpec spec = record.spec;
    spec.take_cards_from(report);
    // Cards can appear after a worker has joined, so they are checked as they would have been then.
    if (spec.cards != record.spec.cards) {
        if (const auto objection = objection_to_cards(spec))
            return dismiss(sessions().of(name)->id, {*objection, true});
        jobs_.request_approval_review();
    }
    if (std::exchange(record.spec, spec) != spec) save(name);
    take_readings(name, report.readings);
}

void Roster::take_readings(const std::string& name, const std::vector<CardReading>& readings) {
    shared().scheduler.set_readings(name, readings);
    take_memory_use(jobs_, name, readings);
    quarantine_.take_readings(name, readings);
}

}  // namespace berth::core
