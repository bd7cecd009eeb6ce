#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace berth::os {

using Path = std::filesystem::path;

class Fd {
public:
    Fd() = default;
    explicit Fd(int fd) : fd_(fd) {}
    Fd(Fd&& other) noexcept : fd_(other.release()) {}
    Fd& operator=(Fd&& other) noexcept {
        std::swap(fd_, other.fd_);
        return *this;
    }
    ~Fd();

    int get() const { return fd_; }
    int release() { return std::exchange(fd_, -1); }
    explicit operator bool() const { return fd_ >= 0; }

private:
    int fd_ = -1;
};

struct Pipe {
    Fd read_end;
    Fd write_end;
};

// Every descriptor is closed on exec. On failure these leave the cause in errno.
Fd open_file(const Path& path, int flags, mode_t mode = 0600);
bool write_all(int fd, std::string_view bytes);

// Appends what one read gives; false at the end of the file or on an error.
bool read_some(int fd, std::string& into);
std::string read_all(int fd);

Fd copy_of(int fd);
Pipe make_pipe();

// A file with no name that holds `content`, to be read from its start.
Fd file_in_memory(std::string_view content);

// Closes every descriptor from `first` up.
void close_from(int first);

// Points any closed standard descriptor at /dev/null, so that no file of ours is mistaken for one.
void fill_standard_descriptors();

}  // namespace berth::os
