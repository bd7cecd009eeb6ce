#include "worker/agent.h"

namespace berth::worker {

Agent::Agent(api::Hello introduction, Runner& runner)
    : introduction_(std::move(introduction)), runner_(runner), logs_(runner) {
    introduction_.protocol = api::protocol_version;
    introduction_.version = BERTH_VERSION;
    const Runner::Listener listener{std::bind_front(&Agent::on_started, this), std::bind_front(&Agent::on_ended, this)};
    for (const auto& [id, claim] : runner_.recover(listener)) hold(id, claim);
}

void Agent::hold(LaunchId id, const Claim& claim) {
    held_[id].claim = claim;
    if (!introduction_.spec.local) logs_.add(id);
}

void Agent::connect(Send send, std::optional<Duration> time_left) {
    send_ = std::move(send);
    welcomed_ = false;
    api::Hello hello = introduction_;
    hello.time_left = time_left;
    for (const auto& [id, held] : held_) hello.launches.push_back({id, held.claim});
    send_({.hello = std::move(hello), .leaving = leaving_});
}

void Agent::disconnect() {
    send_ = nullptr;
    welcomed_ = false;
}

void Agent::tell(api::ToServer message) const {
    if (send_) send_(std::move(message));
}

void Agent::receive(const api::ToWorker& message) {
    if (message.welcome) welcome(*message.welcome);
    if (message.launch) launch(*message.launch);
    if (message.stop && held_.contains(message.stop->id)) runner_.stop(*message.stop);
    if (message.forget) forget(*message.forget);
    if (message.log_stored) {
        logs_.acknowledge(*message.log_stored);
        if (*message.log_stored) flush();
    }
}

void Agent::welcome(const api::Welcome& welcome) {
    welcomed_ = true;
    logs_.resume(welcome.logs);
    for (auto& [id, held] : held_) {
        held.end_sent = false;
        if (held.started && !held.ended) tell({.started = held.started});
    }
    flush();
}

void Agent::launch(const api::Launch& launch) {
    if (held_.contains(launch.id)) return;
    hold(launch.id, launch.claim);
    if (leaving_) {
        on_ended({launch.id, {.ending = Ending::withdrawn}});
    } else {
        runner_.launch(launch);
    }
}

void Agent::forget(LaunchId id) {
    const auto held = held_.find(id);
    if (held == held_.end() || !held->second.ended) return;
    held_.erase(held);
    logs_.remove(id);
    runner_.forget(id);
}

void Agent::on_started(const api::Started& started) {
    held_.at(started.id).started = started;
    tell({.started = started});
}

void Agent::on_ended(const api::Ended& ended) {
    Held& held = held_.at(ended.id);
    held.ended = ended;
    if (!held.claim.cards.empty()) on_cards_freed();
    flush();
}

// An end waits for its log, so that whoever sees the job end can read all of it.
void Agent::flush() {
    if (!welcomed_) return;
    if (auto piece = logs_.next_piece()) tell(std::move(*piece));
    for (auto& [id, held] : held_) {
        if (!held.ended || held.end_sent || !logs_.is_delivered(id)) continue;
        held.end_sent = true;
        tell({.ended = held.ended});
    }
}

void Agent::report_cards(api::Cards cards) {
    if (cards.cards == introduction_.spec.cards && cards.readings == introduction_.readings) return;
    introduction_.spec.cards = cards.cards;
    introduction_.readings = cards.readings;
    tell({.cards = std::move(cards)});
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
