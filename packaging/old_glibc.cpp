// libstdc++'s headers read this flag of glibc 2.32 to skip atomic operations. Zero, "there may be threads", is always
// a right answer.
extern "C" {
char __libc_single_threaded = 0;  // NOLINT(readability-identifier-naming)
}
