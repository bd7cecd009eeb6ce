#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

namespace berth::log {

// The daemons' own log. It goes to stderr until this sends it to a file, which is rotated.
void send_to_file(const std::string& path);

void write(bool is_warning, const std::string& message);

template <class... Args>
void info(fmt::format_string<Args...> pattern, Args&&... args) {
    write(false, fmt::format(pattern, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> pattern, Args&&... args) {
    write(true, fmt::format(pattern, std::forward<Args>(args)...));
}

}  // namespace berth::log
