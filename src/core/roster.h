// The workers that the server knows, and their standing: online, silent, drained, forgotten.
#pragma once

#include "api/requests.h"
#include "core/jobs.h"

namespace berth::core {

void load_workers(State& state);

// Tells the scheduler of a member's present spec and state.
void publish_worker(State& state, const std::string& name);
void save_worker(State& state, const std::string& name);

void disconnect_worker(State& state, SessionId session, const std::string& cause);
void dismiss(State& state, SessionId session, api::Dismissal dismissal);

// Ends the attempts of a worker that is not there to report them.
void give_up_attempts(State& state, const std::string& name, const Outcome& outcome);

// It must be offline and have no attempts.
void remove_worker(State& state, const std::string& name);

void change_worker(State& state, const Caller& caller, const std::string& name, api::WorkerAction action,
                   const api::WorkerChange& change);

Duration heartbeat_interval(const Config& config);

// Sends heartbeats, and acts on silence and idleness.
void watch_workers(State& state);
std::optional<Time> next_worker_deadline(const State& state);

}  // namespace berth::core
