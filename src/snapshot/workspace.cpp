#include "snapshot/workspace.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "os/files.h"
#include "snapshot/unpacker.h"

namespace berth::snapshot {

namespace {

os::Path draft_of(const Layout& layout) {
    return layout.batch.native() + ".part";
}

// A job may have made folders that not even their owner can write to.
void remove_thoroughly(const os::Path& top) {
    namespace fs = std::filesystem;
    std::error_code error;
    for (fs::recursive_directory_iterator entry(top, error), end; entry != end; entry.increment(error)) {
        if (fs::is_directory(entry->symlink_status(error)))
            fs::permissions(*entry, fs::perms::owner_all, fs::perm_options::add, error);
    }
    fs::remove_all(top);
}

}  // namespace

void unpack(const Workspace& workspace, Receiver& receiver) {
    const Layout layout(workspace.path.bytes);
    const os::Path lock_file = layout.batch.native() + ".lock";
    // The helper of a worker that was killed may not have stopped yet.
    const os::Fd lock = os::open_file(lock_file, O_RDWR | O_CREAT);
    if (!lock || flock(lock.get(), LOCK_EX) != 0) fail_errno("lock " + lock_file.string());
    const os::Path draft = draft_of(layout);
    if (!os::exists(workspace.path.bytes)) {
        for (const os::Path& leftover : {draft, layout.batch}) remove_thoroughly(leftover);
        try {
            build_workspace(workspace, receiver, draft);
            if (syncfs(lock.get()) != 0 || rename(draft.c_str(), layout.batch.c_str()) != 0)
                fail_errno("write " + layout.batch.string());
        } catch (const std::exception&) {
            os::remove_quietly(draft);
            throw;
        }
    }
    unlink(lock_file.c_str());
}

void remove_workspace(const os::Path& workspace) {
    const Layout layout(workspace);
    for (const os::Path& path : {layout.batch, draft_of(layout), os::Path(layout.batch.native() + ".lock")})
        remove_thoroughly(path);
    if (os::list_directory(layout.user) == Strings{layout.cache().filename()}) os::remove_quietly(layout.cache());
}

Changes::Changes(const os::Path& workspace) : workspace_(workspace), files_(workspace) {
    const os::Path record = Layout(workspace).record();
    const auto paths = os::read_file(record, 2 * largest_listing);
    struct stat status{};
    if (!paths || stat(record.c_str(), &status) != 0)
        fail(Fault::not_found, "the workspace {} is not there", workspace.string());
    unpacked_at_ns_ = transfer::modified_ns_of(status);
    for (size_t at = 0; at < paths->size();) at += unpacked_.emplace(&(*paths)[at]).first->size() + 1;
}

void Changes::each(const std::function<void(transfer::Item)>& visit) {
    files_.each([&](transfer::Item item) {
        const bool is_as_unpacked = unpacked_.contains(item.path.bytes) &&
                                    (item.kind == transfer::ItemKind::directory || item.modified_ns == unpacked_at_ns_);
        if (!is_as_unpacked) visit(std::move(item));
    });
    const Layout layout(workspace_);
    for (const std::string& name : os::list_directory(layout.batch)) {
        const os::Path beside = layout.batch / name;
        if (beside != workspace_ && beside != layout.record().parent_path() && !std::filesystem::is_symlink(beside))
            visit({.path = {"../" + name}, .trouble = "a job wrote it outside its workspace, at " + beside.string()});
    }
}

}  // namespace berth::snapshot
