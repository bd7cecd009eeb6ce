#include "os/fd.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace berth::os {

Fd::~Fd() {
    if (fd_ < 0) return;
    const int pending = errno;
    close(fd_);
    errno = pending;
}

Fd open_file(const Path& path, int flags, mode_t mode) {
    return Fd(open(path.c_str(), flags | O_CLOEXEC, mode));
}

bool write_all(int fd, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
        if (written < 0) return false;
        bytes.remove_prefix(static_cast<size_t>(written));
    }
    return true;
}

bool read_some(int fd, std::string& into) {
    std::array<char, 16384> buffer;
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer.data(), buffer.size()));
    if (count > 0) into.append(buffer.data(), static_cast<size_t>(count));
    return count > 0;
}

std::string read_all(int fd) {
    std::string text;
    while (read_some(fd, text)) continue;
    return text;
}

Fd copy_of(int fd) {
    return Fd(fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

Fd file_in_memory(std::string_view content) {
    Fd file(memfd_create("berth", MFD_CLOEXEC));
    if (!file || !write_all(file.get(), content) || lseek(file.get(), 0, SEEK_SET) != 0)
        fail_errno("make a file in memory");
    return file;
}

Pipe make_pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("make a pipe");
    return {Fd(ends[0]), Fd(ends[1])};
}

void close_from(int first) {
    std::vector<int> open_descriptors;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        open_descriptors.push_back(static_cast<int>(to_integer(entry.path().filename().native()).value_or(-1)));
    }
    for (const int fd : open_descriptors) {
        if (fd >= first) close(fd);
    }
}

void fill_standard_descriptors() {
    for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) fail_errno("open /dev/null");
    }
}

}  // namespace berth::os
