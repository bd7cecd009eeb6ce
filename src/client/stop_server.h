#pragma once

#include "client/client.h"

namespace berth {

// Stops the server that gave this status, and returns once it has gone. With `kill`, its jobs are cancelled first.
void stop_server(Client& client, const api::ServerStatus& status, bool kill);

}  // namespace berth
