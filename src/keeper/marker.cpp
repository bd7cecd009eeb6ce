#include "keeper/marker.h"

#include <fcntl.h>

#include "base/json_mapping.h"
#include "os/files.h"

namespace berth::keeper {

// The first line takes a block of the disk, in which the outcome still fits if the disk fills up meanwhile.
os::Fd create_marker(const Assignment& job) {
    os::Fd marker = os::open_file(job.marker.bytes, O_WRONLY | O_CREAT | O_EXCL);
    return marker && append_to_marker(marker, {.id = job.id, .record = job.record}) ? std::move(marker) : os::Fd();
}

bool append_to_marker(const os::Fd& marker, const Marker& entry) {
    return os::write_line(marker.get(), entry);
}

// A keeper of release 1.0.0 calls the record "custody", and notes all of its launches in one file, one after the other.
Marker read_marker(const os::Path& path, LaunchId id) {
    Marker marker;
    std::optional<LaunchId> subject;
    for (const auto& line : split(os::read_file(path).value_or(""), "\n")) {
        try {
            const json::Value entry = json::parse(line);
            if (!entry.is_object()) break;
            json::Reader::read_member(entry.get_object(), "id", subject);
            if (subject != id) continue;
            if (entry.get_object().contains("id")) marker = {};
            json::Reader::read(entry, marker);
            json::Reader::read_member(entry.get_object(), "custody", marker.record);
        } catch (const Error&) {
            break;
        }
    }
    return marker;
}

}  // namespace berth::keeper
