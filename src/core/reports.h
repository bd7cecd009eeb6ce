// What the server does with each message from a worker.
#pragma once

#include "core/jobs.h"

namespace berth::core {

// What a connection has proved itself to be.
struct Credential {
    bool local = false;
    std::string pool;
};

// `log_size` says how much of a log the server has.
using LogSize = std::function<Bytes(LaunchId, api::Stream)>;

void receive(State& state, SessionId session, const Credential& credential, const api::ToServer& message,
             const LogSize& log_size);

// True if that session's worker was given that launch, and so may write its log.
bool owns_launch(State& state, SessionId session, LaunchId launch);

}  // namespace berth::core
