#include "base/error.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace berth {

std::string errno_text(int number) {
    return std::generic_category().message(number);
}

void fail_errno(const std::string& action) {
    fail(Fault::system, "cannot {}: {}", action, errno_text(errno));
}

void ensure(bool holds, const char* invariant) {
    if (holds) return;
    fmt::print(stderr, "berth: internal error, please report it: expected that {}\n", invariant);
    std::abort();
}

}  // namespace berth
