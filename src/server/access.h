// Who is asking. A Unix socket tells the caller's account, and over TLS a token does.
#pragma once

#include "core/state.h"
#include "net/http.h"

namespace berth::server {

// Throws unless the caller may talk to this server at all. It gives the caller, except for another user of this
// machine, whose name has yet to be looked up.
std::optional<core::Caller> admit_client(const core::State& state, const net::HttpRequest& request);

core::Caller caller_named(const core::State& state, const std::string& user);

// Returns the name of its token, or throws.
std::string admit_worker(const core::State& state, const net::HttpRequest& request);

}  // namespace berth::server
