// Two libraries include <iostream>, whose set-up costs each client six page faults, and nothing uses its streams.
// The linker sends that set-up here. It renames the streams too, so a use of one fails to link.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's --wrap sets these names
extern "C" {
void __wrap__ZNSt8ios_base4InitC1Ev(void* /*self*/) {}
void __wrap__ZNSt8ios_base4InitD1Ev(void* /*self*/) {}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
