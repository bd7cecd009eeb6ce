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

// A worker may write only the logs of launches that it was given. A piece from a session that is over is not even
// acknowledged, or the worker might drop its copy.
enum class LogPieceFate { store, discard, ignore };
LogPieceFate fate_of_log_piece(State& state, SessionId session, LaunchId launch);

}  // namespace berth::core
