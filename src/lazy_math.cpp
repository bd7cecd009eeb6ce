// Loading libm is a tenth of a client's start, and few clients call it. These stand in for the functions that berth,
// SQLite and libstdc++ refer to, and load it at their first call. With one missing, libm is simply linked again.
#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

void* libm() {
    static void* const library = dlopen(LIBM_SO, RTLD_LAZY);
    if (library != nullptr) return library;
    (void)std::fprintf(stderr, "berth: %s\n", dlerror());
    std::_Exit(125);
}

// A daemon loads it at once: later it may be out of descriptors, or glibc may have been upgraded.
[[gnu::constructor]] void load_for_daemons(int argc, char** argv) {
    const std::string_view command = argc > 1 ? argv[1] : "";
    if (command == "server" || command.ends_with("worker") || command == "keeper" || command == "web") libm();
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists
#define FORWARD(Result, name, parameters, arguments)                                           \
    extern "C" [[gnu::visibility("hidden")]] Result name parameters {                          \
        static auto* const function = reinterpret_cast<decltype(&name)>(dlsym(libm(), #name)); \
        return function arguments;                                                             \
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
