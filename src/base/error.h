#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace berth {

// Decides an error's HTTP status and exit code.
enum class Fault { usage, unauthorized, forbidden, not_found, refused, too_large, unavailable, system };

// An error for a person to read: it names the cause and, where there is one, the fix.
class Error : public std::runtime_error {
public:
    Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
    Fault fault() const { return fault_; }

private:
    Fault fault_;
};

template <class... Args>
[[noreturn]] void fail(Fault fault, fmt::format_string<Args...> pattern, Args&&... args) {
    throw Error(fault, fmt::format(pattern, std::forward<Args>(args)...));
}

std::string errno_text(int number);

// Throws "cannot <action>: <errno's text>".
[[noreturn]] void fail_errno(const std::string& action);

// Stays on in every build: stopping is safer than scheduling from a broken ledger.
void ensure(bool holds, const char* invariant);

}  // namespace berth
