#pragma once

#include <functional>

#include "config/home.h"

namespace berth::server {

// Runs a server until it is told to stop. `on_ready` is called once its own worker has registered.
void run_server(const Home& home, bool take_over, const std::function<void()>& on_ready);

}  // namespace berth::server
