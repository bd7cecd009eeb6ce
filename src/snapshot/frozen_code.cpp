#include "snapshot/frozen_code.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "base/digest.h"
#include "os/files.h"
#include "transfer/folder.h"

namespace berth::snapshot {

namespace {

// A file that has not changed for this long is taken to be whole. It is above a tick of the kernel's clock for files.
constexpr Duration quiet_time = 25ms;
constexpr int most_reads = 8;

std::chrono::sys_time<std::chrono::nanoseconds> changed_at(const struct stat& status) {
    return std::chrono::sys_seconds(std::chrono::seconds(status.st_ctim.tv_sec)) +
           std::chrono::nanoseconds(status.st_ctim.tv_nsec);
}

// False if the file changed while it was read, or just before or after.
bool digest_if_quiet(const os::Path& path, Bytes file_limit, Entry& entry) {
    const os::Fd file = os::open_file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    struct stat before{};
    if (!file && errno != ENOENT) fail_to_read(path);
    if (!file || fstat(file.get(), &before) != 0 || before.st_size > file_limit) throw FileChanged(path);
    entry.size = before.st_size;
    entry.digests.clear();
    std::string chunk;
    for (Bytes offset = 0; offset < entry.size; offset += chunk_size) {
        chunk.resize(static_cast<size_t>(entry.size_of_chunk(entry.digests.size())));
        const ssize_t count = TEMP_FAILURE_RETRY(pread(file.get(), chunk.data(), chunk.size(), offset));
        if (count < 0) fail_to_read(path);
        if (count < std::ssize(chunk)) return false;
        entry.digests.push_back(sha256_hex(chunk));
    }
    if (const auto age = std::chrono::system_clock::now() - changed_at(before); std::chrono::abs(age) < quiet_time)
        std::this_thread::sleep_for(quiet_time - age);
    struct stat after{};
    return fstat(file.get(), &after) == 0 && changed_at(after) == changed_at(before) && after.st_size == entry.size;
}

void add_nodes(const std::string& path, const Scanned& folder, Tree& tree) {
    for (const Scanned& child : folder.children) {
        const std::string child_path = transfer::path_in(path, child.entry.name.bytes);
        tree.push_back({child_path, child.entry});
        add_nodes(child_path, child, tree);
    }
}

}  // namespace

FileChanged::FileChanged(const os::Path& file)
    : Error(Fault::refused,
            fmt::format("{} is being written, so it cannot be frozen; submit again once it is whole, or "
                        "list it in .berthignore if it is not code",
                        file.string())) {}

FrozenCode::FrozenCode(const os::Path& directory, Bytes file_limit, const os::Path& passed_over)
    : snapshot_(locate(directory)), file_limit_(file_limit), scan_(scan(snapshot_, file_limit, passed_over)) {
    digest_folder("", scan_.top);
    snapshot_.digest = scan_.top.entry.digests.front();
}

void FrozenCode::digest_folder(const std::string& path, Scanned& folder) {
    Listing listing;
    for (Scanned& child : folder.children) {
        Entry& entry = child.entry;
        const std::string child_path = transfer::path_in(path, entry.name.bytes);
        if (entry.has_listing()) digest_folder(child_path, child);
        if (entry.kind == Kind::file) {
            const os::Path file = snapshot_.real_top.bytes + '/' + child_path;
            for (int reads = 1; !digest_if_quiet(file, file_limit_, entry); ++reads) {
                if (reads == most_reads) throw FileChanged(file);
            }
            for (size_t i = 0; i < entry.digests.size(); ++i)
                chunks_.try_emplace(entry.digests[i],
                                    Chunk{child_path, static_cast<Bytes>(i) * chunk_size, entry.size_of_chunk(i)});
        }
        listing.push_back(entry);
    }
    std::string text = write_listing(listing);
    folder.entry.digests = {sha256_hex(text)};
    listings_.try_emplace(folder.entry.digests.front(), std::move(text));
}

Tree FrozenCode::tree() const {
    Tree tree;
    add_nodes("", scan_.top, tree);
    return tree;
}

std::string FrozenCode::content(const std::string& digest) const {
    if (const auto listing = listings_.find(digest); listing != listings_.end()) return listing->second;
    const auto chunk = chunks_.find(digest);
    if (chunk == chunks_.end()) fail(Fault::usage, "the server asked for something that is not in the snapshot");
    const os::Path file = os::Path(snapshot_.real_top.bytes) / chunk->second.path;
    std::string content = os::read_part(file, chunk->second.offset, chunk->second.size);
    if (sha256_hex(content) != digest) throw FileChanged(file);
    return content;
}

}  // namespace berth::snapshot
