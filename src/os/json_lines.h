// Messages between berth's own processes on one machine: one JSON object a line.
#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "os/fd.h"

namespace berth::os {

template <class Message>
bool write_line(int fd, const Message& message) {
    return write_all(fd, to_compact_json(message) + '\n');
}

// Removes the first whole line from `buffer` and reads it.
template <class Message>
std::optional<Message> take_line(std::string& buffer) {
    const size_t end = buffer.find('\n');
    if (end == std::string::npos) return std::nullopt;
    auto message = from_json<Message>(std::string_view(buffer).substr(0, end));
    buffer.erase(0, end + 1);
    return message;
}

}  // namespace berth::os
