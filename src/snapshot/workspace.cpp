#include "snapshot/workspace.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/digest.h"
#include "os/files.h"
#include "os/git.h"
#include "snapshot/python_environment.h"
#include "snapshot/scan.h"
#include "snapshot/unpacker.h"
#include "transfer/folder.h"

namespace berth::snapshot {

namespace {

bool is_no_result(const os::Path& folder) {
    return folder.filename() == python_cache || folder.filename() == git_folder || is_python_environment(folder);
}

os::Path draft_of(const Layout& layout) {
    return layout.batch.native() + ".part";
}

void remove_thoroughly(const os::Path& top) {
    os::remove_quietly(top);
    std::filesystem::remove_all(top);  // It throws for what has stayed.
}

}  // namespace

os::Path directory_of_user(const os::Path& root, const std::string& user) {
    return root / (transfer::is_plain_name(user) ? user : to_hex(user));
}

os::Path workspace_path(const os::Path& root, const std::string& user, JobId batch, int edition,
                        const Snapshot& snapshot) {
    const std::string name = os::Path(snapshot.real_top.bytes).filename();
    // A colon would split PYTHONPATH.
    const bool can_keep_name = transfer::is_plain_name(name) && name != ".berth" && !contains(name, ':');
    const std::string folder = edition == 0 ? std::to_string(batch) : fmt::format("{}.{}", batch, edition);
    return directory_of_user(root, user) / folder / (can_keep_name ? name : "code");
}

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

Workspace workspace_at(const os::Path& path) {
    const std::string places = os::read_file(Layout(path).python() / "places").value_or("");
    const size_t first = places.find('\0');
    const size_t second = places.rfind('\0');
    if (first == second) fail(Fault::not_found, "the workspace {} is not there", path.string());
    return {{.top = {places.substr(first + 1, second - first - 1)}, .real_top = {places.substr(second + 1)}}, {path}};
}

void remove_workspace(const os::Path& workspace) {
    const Layout layout(workspace);
    for (const os::Path& path : {layout.batch, draft_of(layout), os::Path(layout.batch.native() + ".lock")})
        remove_thoroughly(path);
    if (os::list_directory(layout.user) == Strings{layout.cache().filename()}) os::remove_quietly(layout.cache());
}

FileTimes read_file_times(const os::Path& record) {
    const Strings fields = os::fields_of(os::read_file(record, 2 * largest_listing).value_or(""));
    FileTimes files;
    for (size_t i = 0; i + 1 < fields.size(); i += 2) files.emplace(fields[i], to_integer(fields[i + 1]).value_or(0));
    return files;
}

void write_file_times(const os::Path& record, const FileTimes& files) {
    std::string fields;
    for (const auto& [name, modified_ns] : files) fields += name + '\0' + std::to_string(modified_ns) + '\0';
    os::replace_file(record, fields);
}

void clear_unfinished_setup(const os::Path& workspace) {
    const Layout layout(workspace);
    const os::Fd lock = os::open_file(layout.setup_lock(), O_RDWR);
    if (!lock) return;
    if (flock(lock.get(), LOCK_EX) != 0) fail_errno("lock " + layout.setup_lock().string());
    if (os::exists(layout.setup_record())) return;
    // It goes in one step, so that half a workspace is never taken for a whole one. Unpacking removes the draft.
    remove_thoroughly(draft_of(layout));
    std::filesystem::rename(layout.batch, draft_of(layout));
}

std::vector<os::Path> results_in_home(const os::Path& home) {
    std::vector<os::Path> results;
    std::error_code error;
    for (std::filesystem::recursive_directory_iterator entry(home, error), end; entry != end; entry.increment(error)) {
        if (entry.depth() == 0 && entry->path().filename().native().starts_with('.')) {
            entry.disable_recursion_pending();
        } else if (is_regular_file(entry->symlink_status(error)) && entry->file_size(error) > 0) {
            // An empty file may be a mount point.
            results.push_back(entry->path().lexically_relative(home));
        }
    }
    return results;
}

void record_setup(const os::Path& workspace) {
    const Strings links =
        os::fields_of(os::read_file(Layout(workspace).later_links(), 2 * largest_listing).value_or(""));
    std::error_code is_taken;
    for (size_t i = 0; i + 1 < links.size(); i += 2)
        std::filesystem::create_symlink(links[i + 1], workspace / links[i], is_taken);
    FileTimes made;
    Changes(workspace).each_since_unpacking([&](const transfer::Item& item) {
        if (!item.origin) made.emplace(item.path.bytes, item.modified_ns);
    });
    // After a power cut, the record must not stand for files that are empty.
    if (syncfs(os::open_file(workspace, O_RDONLY).get()) != 0) fail_errno("write " + workspace.string());
    write_file_times(Layout(workspace).setup_record(), made);
}

Changes::Changes(const os::Path& workspace) : workspace_(workspace), files_(workspace, is_no_result) {
    const os::Path record = Layout(workspace).record();
    const auto paths = os::read_file(record, 2 * largest_listing);
    struct stat status{};
    if (!paths && access(record.c_str(), F_OK) == 0) fail(Fault::system, "cannot read {}", record.string());
    if (!paths || stat(record.c_str(), &status) != 0)
        fail(Fault::not_found, "the workspace {} is not there", workspace.string());
    unpacked_at_ns_ = transfer::modified_ns_of(status);
    recorded_at_ = status.st_ctim;
    for (size_t at = 0; at < paths->size();) at += unpacked_.emplace(&(*paths)[at]).first->size() + 1;
}

// `git stash` and formatters write a file again as it was, which must not pass for a change to copy over a newer one.
std::optional<bool> Changes::has_frozen_content(const transfer::Item& item) {
    if (!digests_) {
        const Strings fields =
            os::fields_of(os::read_file(Layout(workspace_).contents(), 2 * largest_listing).value_or(""));
        digests_.emplace();
        for (size_t i = 0; i + 1 < fields.size(); i += 2) digests_->emplace(fields[i], fields[i + 1]);
    }
    const auto frozen = digests_->find(item.path.bytes);
    if (frozen == digests_->end() || item.kind != transfer::ItemKind::file || item.size > largest_snapshot)
        return std::nullopt;
    std::string digests;
    for (Bytes at = 0; at < item.size; at += chunk_size)
        digests += sha256_hex(os::read_part(workspace_ / item.path.bytes, at, chunk_size));
    return sha256_hex(digests) == frozen->second;
}

bool Changes::is_as_unpacked(const transfer::Item& item) {
    if (!unpacked_.contains(item.path.bytes)) return false;
    if (item.kind == transfer::ItemKind::directory) return true;
    if (item.modified_ns != unpacked_at_ns_) return has_frozen_content(item).value_or(false);
    // `mv` and `cp -p` give a file the time of another frozen one, but nothing sets back the time of its inode.
    struct stat status{};
    lstat((workspace_ / item.path.bytes).c_str(), &status);
    return std::tie(status.st_ctim.tv_sec, status.st_ctim.tv_nsec) <
               std::tie(recorded_at_.tv_sec, recorded_at_.tv_nsec) ||
           has_frozen_content(item).value_or(true);
}

void Changes::each(const std::function<void(transfer::Item)>& visit) {
    const Layout layout(workspace_);
    // No job runs there before its set-up has succeeded.
    if (os::exists(layout.setup_lock()) && !os::exists(layout.setup_record())) return;
    const FileTimes by_setup = read_file_times(layout.setup_record());
    each_since_unpacking([&](transfer::Item item) {
        const auto made = by_setup.find(item.path.bytes);
        if (made == by_setup.end() || (item.kind != transfer::ItemKind::directory && made->second != item.modified_ns))
            visit(std::move(item));
    });
}

void Changes::each_since_unpacking(const std::function<void(transfer::Item)>& visit) {
    const FileTimes inherited = read_file_times(Layout(workspace_).inherited());
    files_.each([&](transfer::Item item) {
        const auto given = inherited.find(item.path.bytes);
        if (given != inherited.end() && given->second == item.modified_ns) item.origin = transfer::Origin{};
        if (!is_as_unpacked(item)) visit(std::move(item));
    });
    const Layout layout(workspace_);
    const auto tell_of = [&](const os::Path& path) {
        visit({.path = {path.lexically_relative(workspace_)},
               .trouble = "a job wrote it outside its workspace, at " + path.string()});
    };
    for (const std::string& name : os::list_directory(layout.batch)) {
        const os::Path path = layout.batch / name;
        if (path != workspace_ && path != layout.record().parent_path() && !std::filesystem::is_symlink(path))
            tell_of(path);
    }
    for (const os::Path& result : results_in_home(layout.home())) tell_of(layout.home() / result);
    for (const std::string& name : os::list_directory(layout.user)) {
        const os::Path path = layout.user / name;
        const bool is_berths = path == layout.cache() || to_integer(path.stem().native());
        if (!is_berths && os::last_written(path) > os::last_written(layout.record())) tell_of(path);
    }
}

}  // namespace berth::snapshot
