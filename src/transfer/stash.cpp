#include "transfer/stash.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/digest.h"
#include "os/files.h"

namespace berth::transfer {

namespace {

constexpr Bytes longest_heading = 64 * kibibyte;
constexpr size_t most_items = 1'000'000;
constexpr const char* unfinished_mark = "unfinished";

std::string heading_of(const Item& item) {
    return to_compact_json(item) + '\n';
}

// It leaves the file at the first byte of the content.
std::optional<Item> read_heading(const os::Fd& file) {
    std::string text;
    while (!contains(text, '\n') && os::read_some(file.get(), text)) {
    }
    const size_t end = text.find('\n');
    if (end == std::string::npos) return std::nullopt;
    lseek(file.get(), static_cast<off_t>(end) + 1, SEEK_SET);
    return from_json<Item>(std::string_view(text).substr(0, end));
}

}  // namespace

os::Path Stash::file_of(const Item& item) const {
    return directory_ / sha256_hex(item.path.bytes);
}

void Stash::update_from(Wire& wire) {
    os::make_directory(directory_);
    // An update over a link that has just broken may not have noticed yet.
    const os::Fd lock = os::open_file(directory_ / "lock", O_RDWR | O_CREAT);
    if (!lock || flock(lock.get(), LOCK_EX) != 0) fail_errno("lock " + directory_.string());
    os::replace_file(directory_ / unfinished_mark, "");
    listed_ = {"lock", unfinished_mark};
    receive_files(wire, *this);
    for (const std::string& name : os::list_directory(directory_)) {
        // What is in a folder that could not be read has not been listed, but may well be there.
        if (!listed_.contains(name) && !(has_met_trouble_ && is_digest(name))) unlink((directory_ / name).c_str());
    }
    unlink((directory_ / unfinished_mark).c_str());
    for (const os::Path& directory : {directory_, directory_.parent_path()}) os::sync_directory(directory);
    wire.confirm();
}

bool Stash::was_interrupted() const {
    return os::exists(directory_ / unfinished_mark);
}

void Stash::each(const std::function<void(Item)>& visit) {
    if (!trouble_.empty()) visit({.path = {"the rest"}, .trouble = trouble_});
    for (const std::string& name : os::list_directory(directory_)) {
        if (!is_digest(name)) continue;
        if (auto item = read_heading(os::open_file(directory_ / name, O_RDONLY))) visit(std::move(*item));
    }
}

os::Fd Stash::open(const Item& item) {
    os::Fd file = os::open_file(file_of(item), O_RDONLY);
    return file && read_heading(file) == item ? std::move(file) : os::Fd();
}

std::optional<Bytes> Stash::consider(const Item& item) {
    const std::string heading = heading_of(item);
    listed_.insert(file_of(item).filename());
    has_met_trouble_ = has_met_trouble_ || !item.trouble.empty();
    if (listed_.size() > most_items) fail(Fault::too_large, "there are over {} files", most_items);
    if (std::ssize(heading) > longest_heading) fail(Fault::too_large, "a file's name is too long");
    if (open(item)) return std::nullopt;
    if (item.kind != ItemKind::file || !item.trouble.empty())
        return os::replace_file(file_of(item), heading), std::nullopt;
    const os::Fd part = os::open_file(directory_ / part_name_of(item), O_RDONLY);
    if (!part || read_heading(part) != item) return 0;
    return os::file_size(directory_ / part_name_of(item)) - std::ssize(heading);
}

os::Fd Stash::open_part(const Item& item, Bytes offset) {
    os::require_room(directory_, item.size - offset);
    const std::string heading = heading_of(item);
    const Bytes place = std::ssize(heading) + offset;
    os::Fd part = os::open_file(directory_ / part_name_of(item), O_WRONLY | O_CREAT);
    if (!part || !os::write_all(part.get(), heading) || ftruncate(part.get(), place) != 0 ||
        lseek(part.get(), place, SEEK_SET) < 0)
        fail_errno("write to " + directory_.string());
    return part;
}

void Stash::finish(const Item& item, os::Fd part) {
    const os::Path draft = directory_ / part_name_of(item);
    if (item.trouble.empty()) {
        if (fdatasync(part.get()) != 0 || rename(draft.c_str(), file_of(item).c_str()) != 0)
            fail_errno("write to " + directory_.string());
    } else if (!os::exists(file_of(item))) {
        os::replace_file(file_of(item), heading_of(item));  // an earlier version is worth more than the trouble
    }
}

}  // namespace berth::transfer
