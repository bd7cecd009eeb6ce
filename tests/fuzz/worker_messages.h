#pragma once

#include <string_view>

namespace berth::testing {

// Each line is a message from one worker to a real core that has jobs waiting. Whatever the decoder lets through
// must not stop the server.
void feed_worker_messages(std::string_view lines);

}  // namespace berth::testing
