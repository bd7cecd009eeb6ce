#include "worker/agent.h"

namespace berth::worker {

namespace {

api::ToServer vacancy(LaunchId id, const Outcome& outcome, bool sends_outcome) {
    return {.vacated = id,
            .outcome_ahead = sends_outcome ? std::optional(outcome) : std::nullopt,
            .vacated_by_failure = !has_succeeded(outcome)};
}

}  // namespace

Agent::Agent(api::Hello introduction, Runner& runner)
    : introduction_(std::move(introduction)), runner_(runner), logs_(runner) {
    introduction_.protocol = api::protocol_version;
    introduction_.version = BERTH_VERSION;
    introduction_.spec.revision = own_revision;
    introduction_.spec.abilities = abilities_of_release_1_1();
    // A server of release 1.1.0 would start a job's other ranks again each time that this worker declines its own.
    std::erase(introduction_.spec.abilities, "nodes");
    const Runner::Listener listener{std::bind_front(&Agent::on_started, this),
                                    std::bind_front(&Agent::on_ended, this),
                                    [this](const api::InputTaken& taken) { tell({.input_taken = taken}); },
                                    std::bind_front(&Agent::on_results, this),
                                    std::bind_front(&Agent::on_vacated, this),
                                    std::bind_front(&Agent::on_ready, this),
                                    [this](const Readiness& readiness) { tell({.readiness = readiness}); }};
    for (const auto& [id, claim] : runner_.recover(listener)) hold(id, claim);
}

void Agent::hold(LaunchId id, const Claim& claim) {
    held_[id].claim = claim;
    if (!introduction_.spec.local) logs_.add(id);
}

void Agent::connect(Send send, std::optional<Duration> time_left, api::LinkEnds link) {
    send_ = std::move(send);
    welcomed_ = false;
    introduction_.time_left = time_left;
    introduction_.link = std::move(link);
    // A disk may have been mounted or replaced since the last time.
    if (!introduction_.tested_root.bytes.empty()) find_disk(introduction_.tested_root);
    say_hello();
}

void Agent::find_disk(const RawText& servers_root) {
    Runner::Disk disk = runner_.find_disk(servers_root);
    introduction_.spec.checkpoint_root = std::move(disk.root);
    introduction_.spec.disk = std::move(disk.name);
    introduction_.tested_root = servers_root;
}

void Agent::say_hello() {
    api::Hello hello = introduction_;
    for (const auto& [id, held] : held_) hello.launches.push_back({id, held.ended ? Claim{} : held.claim});
    send_({.hello = std::move(hello), .leaving = leaving_});
}

void Agent::disconnect() {
    send_ = nullptr;
    welcomed_ = false;
}

// Until it is welcomed it is no worker of the server's. It then says again all that matters.
void Agent::tell(api::ToServer message) const {
    if (welcomed_) send_(std::move(message));
}

void Agent::receive(const api::ToWorker& message) {
    if (message.test_root) find_disk(*message.test_root), say_hello();
    if (message.welcome) welcome(*message.welcome);
    if (message.start) start(*message.start, message.image_digest);
    if (message.launch) launch(*message.launch);
    if (message.stop && held_.contains(message.stop->id)) runner_.stop(*message.stop);
    if (message.time_limit) runner_.set_time_limit(*message.time_limit);
    if (message.receipt) take_receipt(*message.receipt);
    if (message.input) runner_.feed(*message.input);
    if (message.probe) on_probe_wanted(*message.probe);
    if (message.cards_wanted && std::exchange(cards_are_wanted_, *message.cards_wanted) != *message.cards_wanted)
        on_cards_wanted_or_not();
    if (message.log_stored) take_log_answer(*message.log_stored, message.log_waits_for_reader);
    if (message.log_read) runner_.note_read(*message.log_read);
}

void Agent::take_log_answer(bool stored, bool waits_for_reader) {
    const LaunchId id = logs_.acknowledge(stored);
    server_stores_logs_ = stored || waits_for_reader;
    if (!stored) return report_ends();
    if (auto piece = logs_.next_piece()) tell(std::move(*piece));
    if (held_.contains(id)) report_end(id);
}

void Agent::welcome(const api::Welcome& welcome) {
    welcomed_ = true;
    logs_.resume(welcome.logs);
    if (untold_cards_) tell({.cards = std::exchange(untold_cards_, std::nullopt)});
    if (leaving_) tell({.leaving = leaving_});
    for (auto& [id, held] : held_) {
        held.vacancy_sent = false;
        held.end_sent = false;
        held.receipt.reset();
        if (held.readiness && !held.ended) tell(*held.readiness);
        if (held.started && !held.ended) tell({.started = held.started});
        if (held.results && !held.ended) tell({.results = held.results});
        if (held.provisional_outcome && !held.ended) tell(vacancy(id, *held.provisional_outcome, true));
    }
    flush();
}

void Agent::launch(const api::Launch& launch) {
    if (held_.contains(launch.id)) return;
    hold(launch.id, launch.claim);
    if (leaving_) {
        on_ended({launch.id, {.ending = Ending::withdrawn}});
    } else if (launch.revision != own_revision) {
        const std::string advice = advice_on_revision(own_revision, launch.revision);
        on_ended({launch.id, {.ending = Ending::refused, .refusal = Reason::worker_fault, .detail = advice}});
    } else {
        runner_.launch(launch);
    }
}

// A launch waits twice if it has an image, and a repeat of the first answer must not pass for the second.
void Agent::start(LaunchId id, const std::string& image_digest) {
    const auto held = held_.find(id);
    if (held == held_.end() || !held->second.readiness || held->second.readiness->image_digest != image_digest) return;
    held->second.readiness.reset();
    runner_.start(id);
}

void Agent::take_receipt(const api::Receipt& receipt) {
    const auto held = held_.find(receipt.id);
    if (held == held_.end() || !held->second.ended) return;
    held->second.receipt = receipt;
    report_end(receipt.id);
}

void Agent::on_started(const api::Started& started) {
    held_.at(started.id).started = started;
    tell({.started = started});
}

void Agent::on_ready(LaunchId id, const std::string& image_digest) {
    tell(held_.at(id).readiness.emplace(api::ToServer{.ready = id, .image_digest = image_digest}));
}

void Agent::on_results(const api::NewResults& results) {
    std::optional<api::NewResults>& all = held_.at(results.id).results;
    if (!all) all = {results.id};
    all->json = results.json;
    all->history.add(results.history);
    all->standing = results.standing;
    tell({.results = results});
}

void Agent::on_vacated(const api::Ended& ended) {
    Held& held = held_.at(ended.id);
    held.provisional_outcome = ended.outcome;
    if (!held.claim.cards.empty()) on_cards_freed();
    held.results = {ended.id, ended.results, ended.history, ended.standing};
    api::ToServer message = vacancy(ended.id, ended.outcome, true);
    message.results = held.results;
    tell(std::move(message));
}

void Agent::on_ended(const api::Ended& ended) {
    Held& held = held_.at(ended.id);
    held.ended = ended;
    // The server has to see a neighbour that has only just taken this job's memory.
    if (!held.claim.cards.empty() && on_cards_freed() && ran_out_of_gpu_memory(ended.outcome)) held.samples_awaited = 2;
    if (!welcomed_) return;
    if (auto piece = logs_.next_piece_of(ended.id)) tell(std::move(*piece));
    report_end(ended.id);
}

void Agent::flush() {
    if (!welcomed_) return;
    if (auto piece = logs_.next_piece()) tell(std::move(*piece));
    report_ends();
}

void Agent::report_ends() {
    for (auto entry = held_.begin(); entry != held_.end();) report_end((entry++)->first);
}

// An end waits for its log, so that whoever sees the job end can read all of it, but the job's room is free at once.
// If the server cannot store logs, the end goes ahead, and the launch is kept until its log has followed.
void Agent::report_end(LaunchId id) {
    Held& held = held_.at(id);
    if (!held.ended || held.samples_awaited > 0 || (held.end_sent && !held.receipt)) return;
    const bool is_delivered = logs_.is_delivered(id);
    if (held.receipt && is_delivered) {
        runner_.forget(*held.receipt);
        logs_.remove(id);
        held_.erase(id);
    } else if (!held.end_sent && (is_delivered || !server_stores_logs_)) {
        held.end_sent = true;
        tell({.ended = held.ended});
    } else if (!held.end_sent && !std::exchange(held.vacancy_sent, true)) {
        tell(vacancy(id, held.ended->outcome, false));
    }
}

void Agent::report_cards(CardReport report) {
    const WorkerSpec before = introduction_.spec;
    introduction_.spec.take_cards_from(report);
    if (introduction_.spec == before && report.readings == introduction_.readings) return;
    introduction_.readings = report.readings;
    welcomed_ ? tell({.cards = std::move(report)}) : void(untold_cards_ = std::move(report));
}

void Agent::note_sample(bool is_fresh) {
    bool has_waited = false;
    for (auto& [id, held] : held_) {
        has_waited = has_waited || held.samples_awaited > 0;
        held.samples_awaited = is_fresh ? 0 : std::max(0, held.samples_awaited - 1);
    }
    if (has_waited) flush();
}

void Agent::report_use(api::UseReport report) const {
    tell({.use = std::move(report)});
}

void Agent::leave(StopCause cause, const std::string& reason) {
    if (leaving_) return;
    leaving_ = reason;
    tell({.leaving = reason});
    for (const auto& [id, held] : held_) runner_.stop({id, cause});
}

bool Agent::runs_jobs() const {
    return std::ranges::any_of(held_, [](const auto& entry) { return !entry.second.ended; });
}

}  // namespace berth::worker
