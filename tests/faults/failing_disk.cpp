// Loaded into berth, it stands in for a disk that fails.
// - While the file that FAIL_SYNCS_WHILE names exists, each sync fails.
// - A sync through a folder that has an entry named bad-sector fails. A keeper has none of those variables.
// - While the one that LOSE_LOCKS_WHILE names exists, each descriptor that SQLite uses goes bad until it is closed, as
//   fcntl(2) says of one whose lock NFS has lost.
#undef _FORTIFY_SOURCE  // which would define pread64 itself

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>

namespace {

std::array<std::atomic<bool>, 1024> has_gone_bad;

bool is_flagged(const char* variable) {
    const char* flag = std::getenv(variable);
    return flag != nullptr && access(flag, F_OK) == 0;
}

bool cannot_sync(int fd) {
    return is_flagged("FAIL_SYNCS_WHILE") || faccessat(fd, "bad-sector", F_OK, 0) == 0;
}

bool has_lost_its_lock(int fd) {
    if (static_cast<size_t>(fd) >= has_gone_bad.size()) return false;
    if (is_flagged("LOSE_LOCKS_WHILE")) has_gone_bad[fd] = true;
    return has_gone_bad[fd];
}

template <class Result, class... Args>
Result call_unless(bool fails, const char* name, Args... args) {
    if (!fails) return reinterpret_cast<Result (*)(Args...)>(dlsym(RTLD_NEXT, name))(args...);
    errno = EIO;
    return -1;
}

}  // namespace

extern "C" int fsync(int fd) {
    return call_unless<int>(cannot_sync(fd), "fsync", fd);
}

extern "C" int fdatasync(int fd) {
    return call_unless<int>(cannot_sync(fd), "fdatasync", fd);
}

extern "C" int syncfs(int fd) {
    return call_unless<int>(cannot_sync(fd), "syncfs", fd);
}

extern "C" ssize_t pread64(int fd, void* bytes, size_t count, off64_t offset) {
    return call_unless<ssize_t>(has_lost_its_lock(fd), "pread64", fd, bytes, count, offset);
}

extern "C" ssize_t pwrite64(int fd, const void* bytes, size_t count, off64_t offset) {
    return call_unless<ssize_t>(has_lost_its_lock(fd), "pwrite64", fd, bytes, count, offset);
}

extern "C" int close(int fd) {
    if (static_cast<size_t>(fd) < has_gone_bad.size()) has_gone_bad[fd] = false;
    return call_unless<int>(false, "close", fd);
}
