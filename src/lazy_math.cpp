// Loading libm is a tenth of a client's start, and no client calls it. These stand in for the functions that berth,
// SQLite and libstdc++ refer to, and load it at their first call. With one missing, libm is simply linked again.
#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <cstdlib>

namespace {

template <class Function>
Function* from_libm(const char* name) {
    void* function = dlsym(dlopen(LIBM_SO, RTLD_LAZY), name);
    if (function == nullptr) std::abort();
    return reinterpret_cast<Function*>(function);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists
#define FORWARD(Result, name, parameters, arguments)                       \
    extern "C" [[gnu::visibility("hidden")]] Result name parameters {      \
        static auto* const function = from_libm<Result parameters>(#name); \
        return function arguments;                                         \
    }
// NOLINTEND(bugprone-macro-parentheses)
#define UNARY(name) FORWARD(double, name, (double x), (x))
#define BINARY(name) FORWARD(double, name, (double x, double y), (x, y))

// clang-format off
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(ceil) UNARY(cos) UNARY(cosh)
UNARY(exp) UNARY(exp2) UNARY(floor) UNARY(log) UNARY(log10) UNARY(log2) UNARY(round) UNARY(sin) UNARY(sinh)
UNARY(sqrt) UNARY(tan) UNARY(tanh) UNARY(trunc)
BINARY(atan2) BINARY(fmod) BINARY(pow)
FORWARD(long, lround, (double x), (x))
FORWARD(long long, llround, (double x), (x))
FORWARD(int, fegetround, (), ())
FORWARD(int, fesetround, (int mode), (mode))
    // clang-format on
