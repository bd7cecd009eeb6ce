#pragma once

#include "api/views.h"
#include "core/jobs.h"
#include "net/http.h"

namespace berth::server {

// Who is asking: by the socket's peer credentials, or by a client's token. Throws if it is nobody who may.
core::Caller identify_client(core::State& state, const net::HttpRequest& request);

// The name of the worker's token.
std::string identify_worker(core::State& state, const net::HttpRequest& request);

}  // namespace berth::server
