#pragma once

#include <fmt/core.h>

#include <boost/describe/enum.hpp>
#include <stdexcept>
#include <string>
#include <utility>

namespace berth {

// Decides an error's HTTP status and exit code. The names are the API's public codes, which docs/api.md lists.
BOOST_DEFINE_ENUM_CLASS(Fault, usage, unauthorized, forbidden, not_found, no_such_job, no_such_worker, no_such_pool,
                        no_such_route, refused, unschedulable, cannot_start_now, key_reused, nothing_to_change,
                        snapshot_wanted, snapshot_missing, too_large, unavailable, busy, system, storage)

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
