// Preloaded into a server, it makes each sync fail while the file that FAIL_SYNCS_WHILE names exists.
#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace {

int sync_or_fail(const char* name, int fd) {
    const char* flag = std::getenv("FAIL_SYNCS_WHILE");
    if (flag == nullptr || access(flag, F_OK) != 0) return reinterpret_cast<int (*)(int)>(dlsym(RTLD_NEXT, name))(fd);
    errno = EIO;
    return -1;
}

}  // namespace

extern "C" int fsync(int fd) {
    return sync_or_fail("fsync", fd);
}

extern "C" int fdatasync(int fd) {
    return sync_or_fail("fdatasync", fd);
}
