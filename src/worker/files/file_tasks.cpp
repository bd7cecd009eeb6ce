#include "worker/files/file_tasks.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "os/environment.h"
#include "os/users.h"
#include "snapshot/cache.h"
#include "snapshot/inheritance.h"
#include "snapshot/workspace.h"
#include "transfer/checkpoint_files.h"
#include "worker/files/setup.h"
#include "worker/login_environment.h"

namespace berth::worker {
namespace {

using transfer::CheckpointLayout;

api::StreamToServer download_of(const transfer::RanksCopy& source, int generation, JobId other_job) {
    return {
        .download = api::Download::checkpoints, .copy = source.id, .generation = generation, .other_job = other_job};
}

// The folders are real and only the files are links, since `find` and Python's rglob do not enter a linked folder.
void mirror(const os::Path& original, const os::Path& folder) {
    os::make_directory(folder);
    if (!os::exists(original)) return;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(original)) {
        const os::Path twin = folder / entry.path().lexically_relative(original);
        !entry.is_symlink() && entry.is_directory() ? os::make_directory(twin) : create_symlink(entry.path(), twin);
    }
}

class FileWork {
public:
    FileWork(const api::FileTask& task, const Download& download, TaskResult& result)
        : task_(task), download_(download), result_(result), account_(os::account_to_become(task.user)) {}

    // On a shared server, only root can write beside a checkpoint directory.
    void work_beside_directories() {
        if (const os::Path directory = task_.own_directory.bytes; !directory.empty()) {
            os::make_directory(directory.parent_path(), geteuid() == 0 ? 0711 : 0700);
            os::make_directory_for(account_, directory);
        }
        if (task_.offer && task_.offer->set == api::FileSet::checkpoints) make_ready_to_offer(*task_.offer);
        if (task_.checkpoints) take_over(*task_.checkpoints);
        if (task_.install) {
            const os::BorrowedRights rights(rights_beside(task_.install->directory));
            CheckpointLayout(task_.install->directory.bytes).install(task_.install->copy);
        }
    }

    void become_user() const {
        if (account_ && !os::become(*account_)) fail_errno("become " + task_.user);
        prctl(PR_SET_PDEATHSIG, SIGKILL);  // a change of user clears it
    }

    void work_as_user(transfer::Wire& wire) {
        if (task_.unpack) unpack(*task_.unpack);
        if (task_.reads_login) result_.environment = os::entries_of(login_environment(!account_));
        if (task_.heir) inherit(*task_.heir);
        if (task_.parent_dir) fetch_parent_dir(*task_.parent_dir, task_.parent_dir->directory.bytes);
        if (task_.parent_dirs) gather_parent_dirs(*task_.parent_dirs);
        if (task_.checkpoints && task_.checkpoints->gathers) gather_checkpoints(*task_.checkpoints);
        if (task_.offer) offer(*task_.offer, wire);
        if (task_.remove_workspace) snapshot::remove_workspace(task_.remove_workspace->bytes);
        if (task_.remove_directory) transfer::remove_checkpoints(task_.remove_directory->bytes, task_.on_disk);
        if (task_.remove_workspace || task_.remove_directory) wire.confirm();
    }

private:
    std::optional<os::Account> rights_beside(const RawText& directory) const {
        return os::rights_to_write_in(os::Path(directory.bytes).parent_path(), account_);
    }

    // A conversation is simply begun again after a broken link, since the receiver asks only for what it lacks.
    void converse(const api::StreamToServer& purpose, const std::function<void(transfer::Wire&)>& talk) const {
        while (true) {
            transfer::Wire wire(download_(purpose));
            const auto failure = wire.report_failure_of([&] { talk(wire); });
            if (!failure) return;
            if (failure->fault() != Fault::unavailable) throw Error(*failure);
            std::this_thread::sleep_for(300ms);
        }
    }

    void fetch(const api::StreamToServer& purpose, transfer::Sink& sink) const {
        converse(purpose, [&](transfer::Wire& wire) {
            transfer::receive_files(wire, sink);
            wire.confirm();
        });
    }

    void unpack(const Workspace& workspace) const {
        snapshot::Cache cache(snapshot::Layout(workspace.path.bytes).cache());
        const std::shared_ptr<void> trim(nullptr, [&](void*) { cache.trim(task_.cache_size); });
        converse({.download = api::Download::snapshot}, [&](transfer::Wire& wire) {
            snapshot::Receiver receiver(wire, task_.cache_size > 0 ? &cache : nullptr);
            snapshot::unpack(workspace, receiver);
            receiver.finish();
        });
    }

    snapshot::Tree tree_of(const std::string& digest) const {
        snapshot::Tree tree;
        converse({.download = api::Download::snapshot}, [&](transfer::Wire& wire) {
            snapshot::Receiver receiver(wire, nullptr);
            tree = receiver.read_tree(digest);
            receiver.finish();
        });
        return tree;
    }

    void inherit(const api::Heir& heir) {
        const std::string& own = heir.workspace.snapshot.digest;
        std::vector<snapshot::Bequest> bequests;
        for (const api::ParentWorkspace& parent : heir.parents) {
            bequests.push_back({.from = name_jobs({parent.jobs}),
                                .has_several_jobs = parent.jobs.size() > 1,
                                .version = parent.version(),
                                .fetch = [&](transfer::Sink& sink) {
                                    fetch({.download = api::Download::parent_workspace, .workspace = parent}, sink);
                                }});
            if (parent.snapshot != own) bequests.back().read_tree = [&] { return tree_of(parent.snapshot); };
        }
        for (std::string& remark : snapshot::inherit(heir.workspace, [&] { return tree_of(own); }, bequests))
            result_.notes.emplace_back(NoteCode::parents_differ, std::move(remark));
    }

    // It leaves nothing behind if it fails, since the cause may be a full disk.
    void fill(const os::Path& draft, transfer::ExactSink& sink, const transfer::Gathering& gathering) const try {
        gathering.into(sink);
        sink.complete();
    } catch (const std::exception&) {
        os::remove_quietly(draft);
        throw;
    }

    void fetch_parent_dir(const api::ParentDirectory& parent, const os::Path& directory) const {
        // No job sees it before this has returned, so it needs no draft.
        os::remove_quietly(directory);
        os::make_directory(directory);
        transfer::ExactSink sink(directory, os::open_file("/dev/null", O_WRONLY), nullptr);
        const auto from_parent = [&](const transfer::RanksCopy& source, transfer::Sink& into) {
            fetch(download_of(source, parent.generation, parent.job), into);
        };
        fill(directory, sink, {.sources = parent.sources, .fetch = from_parent});
    }

    void gather_parent_dirs(const api::ParentDirectories& all) const {
        os::remove_quietly(all.directory.bytes);
        os::make_directory(all.directory.bytes);
        for (const api::ParentDirectory& parent : all.parents) {
            const os::Path folder = os::Path(all.directory.bytes) / std::to_string(parent.job);
            parent.directory.bytes.empty() ? fetch_parent_dir(parent, folder) : mirror(parent.directory.bytes, folder);
        }
    }

    void take_over(const api::CheckpointPlan& plan) {
        const CheckpointLayout layout(plan.directory.bytes);
        const std::optional<os::Account> borrowed = rights_beside(plan.directory);
        const os::BorrowedRights rights(borrowed);
        if (!layout.fence_off(plan.strays)) {
            result_.snag = {SnagKind::directory_held, plan.replaced};
            fail(Fault::refused, "an earlier attempt may still be writing to {}", plan.directory.bytes);
        }
        if (!plan.gathers) return;
        os::make_directory(layout.own_folder(), 0711);
        os::remove_quietly(layout.draft(plan.copy));
        os::make_directory_for(borrowed ? std::nullopt : account_, layout.draft(plan.copy));
        record_ = os::open_file(layout.received(plan.copy), O_WRONLY | O_CREAT | O_TRUNC);
        if (!record_ || (account_ && fchown(record_.get(), account_->uid, account_->gid) != 0))
            fail_errno("write to " + layout.own_folder().string());
    }

    void gather_checkpoints(const api::CheckpointPlan& plan) {
        const CheckpointLayout layout(plan.directory.bytes);
        const auto replaced =
            plan.replaced > 0 ? std::make_unique<transfer::CheckpointFiles>(layout, plan.replaced) : nullptr;
        transfer::ExactSink sink(layout.draft(plan.copy), std::move(record_), replaced.get());
        const auto from_earlier_attempt = [&](const transfer::RanksCopy& source, transfer::Sink& into) {
            try {
                fetch(download_of(source, plan.generation, plan.origin), into);
            } catch (const Error& error) {
                // No other plan could take the place of the files that a job was asked to resume from.
                if (plan.origin > 0) throw;
                if (error.fault() == Fault::no_such_worker) result_.snag = {SnagKind::source_away, source.id};
                if (error.fault() == Fault::not_found) result_.snag = {SnagKind::source_unreadable, source.id};
                throw;
            }
        };
        fill(layout.draft(plan.copy), sink, {plan.sources, plan.ranks, from_earlier_attempt});
    }

    void make_ready_to_offer(const api::FileOffer& offer) const {
        const CheckpointLayout layout(offer.directory.bytes);
        // On its own disk, a directory that is missing is one that its job has removed.
        if (!offer.disk.empty() && !os::exists(layout.place_of(offer.copy)) &&
            transfer::disk_name_of(layout.directory().parent_path()) != offer.disk)
            fail(Fault::not_found, "{} is gone, with all that was beside it", offer.directory.bytes);
        if (offer.strays.empty()) return;
        const os::BorrowedRights rights(rights_beside(offer.directory));
        layout.fence_off(offer.strays);
    }

    static void offer(const api::FileOffer& offer, transfer::Wire& wire) {
        if (offer.set == api::FileSet::workspace) {
            snapshot::Changes changes(offer.directory.bytes);
            return transfer::send_files(wire, changes);
        }
        transfer::CheckpointFiles files(CheckpointLayout(offer.directory.bytes), offer.copy);
        transfer::send_files(wire, files);
    }

    const api::FileTask& task_;
    const Download& download_;
    TaskResult& result_;
    std::optional<os::Account> account_;
    os::Fd record_;  // Root opens it, for the user to fill.
};

}  // namespace

void carry_out(const HelperTask& task, transfer::Wire& wire, const Download& download, TaskResult& result) {
    if (task.setup) confine_setup(*task.setup);
    FileWork work(task.files, download, result);
    work.work_beside_directories();
    work.become_user();
    if (task.setup) snapshot::clear_unfinished_setup(task.setup->workspace.value().path.bytes);
    work.work_as_user(wire);
    if (task.image) {
        auto found = keeper::obtain_image(*task.image);
        if (const auto* refusal = std::get_if<Outcome>(&found)) result.refusal = *refusal;
        if (const auto* image = std::get_if<api::LocalImage>(&found)) result.image = *image;
    }
    if (task.setup) {
        SetupResult done = run_setup(*task.setup);
        result.refusal = std::move(done.refusal);
        result.output = {std::move(done.output)};
    }
}

}  // namespace berth::worker
