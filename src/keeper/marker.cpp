#include "keeper/marker.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/json_mapping.h"
#include "os/files.h"

namespace berth::keeper {
namespace {

constexpr size_t full_size = 48 * kibibyte;
constexpr off_t reserved_size = 64 * kibibyte;

}  // namespace

Marker read_marker(const os::Path& path, LaunchId id) {
    Marker marker;
    bool is_its_own = false;
    for (const auto& line : split(os::read_file(path).value_or(""), "\n")) {
        try {
            const json::Value entry = json::parse(line);
            Marker alone;
            json::Reader::read(entry, alone);
            if (alone.id) is_its_own = alone.id == id;
            if (alone.id == id) marker = {};
            if (is_its_own) json::Reader::read(entry, marker);
        } catch (const Error&) {
            break;
        }
    }
    return marker;
}

Notebook::~Notebook() {
    close();
}

bool Notebook::claim(const Assignment& job) {
    if (size_ >= full_size) close();
    if (!file_) {
        path_ = os::Path(job.marker.bytes).replace_filename(job.custody.keeper);
        file_ = os::open_file(path_, O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
        if (!file_) return false;
        // So that an outcome still fits once the disk is full.
        fallocate(file_.get(), FALLOC_FL_KEEP_SIZE, 0, reserved_size);
    }
    if (link(path_.c_str(), job.marker.bytes.c_str()) == 0) return note({.id = job.id, .custody = job.custody});
    close();
    return false;
}

bool Notebook::note(const Marker& entry) {
    const std::string line = to_compact_json(entry) + '\n';
    size_ += line.size();
    const bool written = os::write_all(file_.get(), line);
    if (!written) size_ = full_size;  // no further launch is noted after a torn line
    return written;
}

void Notebook::close() {
    const int pending = errno;
    if (std::exchange(file_, {})) unlink(path_.c_str());
    size_ = 0;
    errno = pending;
}

}  // namespace berth::keeper
