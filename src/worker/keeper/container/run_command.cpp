#include "worker/keeper/container/run_command.h"

#include <fcntl.h>
#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>

#include "model/card_mask.h"
#include "os/files.h"
#include "snapshot/workspace.h"
#include "worker/keeper/container/home.h"
#include "worker/keeper/container/own_program.h"
#include "worker/keeper/container/runtimes.h"

namespace berth::keeper {
namespace {

bool is_within(const os::Path& path, const os::Path& folder) {
    return (path / "").native().starts_with((folder / "").native());
}

// All three runtimes read this option as a line of CSV, so a comma in quotes adds no option.
std::string option_for(const Mount& mount) {
    const auto field = [](const std::string& text) { return '"' + boost::replace_all_copy(text, "\"", "\"\"") + '"'; };
    return fmt::format("--mount=type=bind,{},{}{}", field("source=" + mount.source.bytes),
                       field("destination=" + mount.target.bytes), mount.read_only ? ",readonly" : "");
}

os::Path device_file(int minor) {
    return fmt::format("/dev/nvidia{}", minor);
}

class RunCommand {
public:
    RunCommand(const Assignment& job, const os::Account& user)
        : job_(job), plan_(job.container.value()), image_(job.prepared.image.value()), user_(user) {}

    Strings make() {
        os::make_directory(scratch_);
        add_usual_paths();
        for (const Mount& mount : job_.mounts) add(mount);
        for (const Mount& mount : mounts_of_own_program()) add(mount);
        add_home();
        words_ = {image_.program.bytes};
        image_.runtime == ContainerRuntime::apptainer ? begin_for_apptainer() : begin_for_engine();
        // A folder must come before what is mounted in it, which the order of the paths sees to.
        for (const auto& [target, mount] : mounts_) words_.push_back(option_for(mount));
        words_.push_back(image_.id);
        if (image_.runtime == ContainerRuntime::apptainer) words_.emplace_back(loader_in_container);
        append(arguments_of_loader());
        append({init_command, job_.record.container});
        return std::move(words_);
    }

private:
    void append(const Strings& words) { words_.insert(words_.end(), words.begin(), words.end()); }

    void add(Mount mount) {
        const os::Path target = (os::Path(mount.target.bytes) / "").lexically_normal().parent_path();
        mount.target = {target};
        mounts_[target] = std::move(mount);
    }

    void add_usual_paths() {
        std::vector<RawText> paths{job_.record.checkpoint_directory, job_.cwd};
        if (job_.parent_dir) paths.push_back(job_.parent_dir->directory);
        if (job_.parent_dirs) paths.push_back(job_.parent_dirs->directory);
        // What was not frozen is reached through links into the checkout.
        if (const auto& workspace = job_.workspace) {
            paths[1] = {snapshot::Layout(workspace->path.bytes).batch};
            paths.insert(paths.end(), {workspace->snapshot.top, workspace->snapshot.real_top});
        }
        for (const RawText& path : paths) {
            if (path.bytes != "/" && os::exists(path.bytes)) add({path, path});
        }
    }

    // What --setup installs into the home has to be there for the jobs.
    void add_home() {
        const auto place = variable_of(job_, "HOME");
        if (!place || std::ranges::any_of(mounts_, [&](const auto& entry) { return is_within(*place, entry.first); }))
            return;
        const os::Path home = home_of_container(job_);
        os::make_directory(home);
        // The runtime would make these for root, so that the job could not write beside them.
        for (const auto& [target, mount] : mounts_) {
            if (!is_within(target, *place)) continue;
            const os::Path point = home / target.lexically_relative(*place);
            const bool is_folder = std::filesystem::is_directory(mount.source.bytes);
            os::make_directory(is_folder ? point : point.parent_path());
            if (!is_folder) os::open_file(point, O_WRONLY | O_CREAT | O_NONBLOCK);
        }
        add({{home}, {*place}});
    }

    void begin_for_engine() {
        const bool is_docker = image_.runtime == ContainerRuntime::docker;
        append({"run", "--rm", "--name=" + job_.record.container, "--pull=never", "--network=host", "--sig-proxy=false",
                "--no-healthcheck", "--security-opt=label=disable", "--workdir=/",
                "--env=LD_PRELOAD=", fmt::format("--shm-size={}", plan_.shared_memory),
                fmt::format("--user={}:{}", user_.uid, user_.gid), std::string("--entrypoint=") + loader_in_container,
                // An image may ask for every card.
                "--env=NVIDIA_VISIBLE_DEVICES=" + toolkit_names_of(is_docker ? plan_.cards : std::vector<Card>())});
        if (is_docker || user_.uid == 0) {
            for (const gid_t group : user_.groups) words_.push_back(fmt::format("--group-add={}", group));
        } else {
            // Unlike --group-add=keep-groups, the annotation is no error under runc.
            append({"--userns=keep-id", "--annotation=run.oci.keep_original_groups=1"});
        }
        if (!is_docker) words_.emplace_back("--pids-limit=-1");
        // What it installed into the image would be gone with its container. pip takes the home instead.
        if (job_.is_setup) words_.emplace_back("--read-only");
        if (job_.is_setup && !mounts_.contains("/tmp")) words_.emplace_back("--tmpfs=/tmp:exec,mode=1777");
        is_docker ? add_cards_for_docker() : add_cards_for_podman();
    }

    void add_cards_for_docker() {
        if (plan_.cards.empty()) return;
        words_.push_back(fmt::format("--gpus=\"device={}\"", toolkit_names_of(plan_.cards)));
        // systemd knows only of devices that are named so, and takes the others away when it is reloaded.
        std::vector<os::Path> files{"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"};
        for (const Card& card : plan_.cards) {
            if (card.device_minor) files.push_back(device_file(*card.device_minor));
        }
        for (const os::Path& file : files) {
            if (os::exists(file)) words_.push_back("--device=" + file.native());
        }
    }

    void add_cards_for_podman() {
        const std::string described = nvidia_device_descriptions();
        for (const Card& card : plan_.cards) {
            const std::string name = toolkit_names_of({card});
            words_.push_back("--device=nvidia.com/gpu=" +
                             (described.find(name) == std::string::npos ? card.cuda_name : name));
        }
    }

    void begin_for_apptainer() {
        // Without a --workdir, /tmp would be 64M of memory.
        append({"exec", "--containall", "--no-init", "--no-eval", "--no-home", "--pwd=/",
                "--workdir=" + scratch_.native()});
        // It would insist on mounting this, which a minimal server lacks.
        if (!os::exists("/etc/localtime")) words_.emplace_back("--no-mount=/etc/localtime");
        if (plan_.cards.empty()) return;
        words_.emplace_back("--nv");
        // That shows every card, so the others are covered with a file that nobody may open.
        for (const std::string& name : plan_.hides_other_cards ? os::list_directory("/dev") : Strings()) {
            const auto minor = name.starts_with("nvidia") ? to_integer(name.substr(6)) : std::nullopt;
            const auto has_it = [&](const Card& card) { return card.device_minor == minor; };
            if (minor && std::ranges::none_of(plan_.cards, has_it)) cover("/dev/" + name);
        }
    }

    void cover(const std::string& device) {
        const os::Path closed = scratch_ / "closed";
        os::open_file(closed, O_WRONLY | O_CREAT | O_NONBLOCK, 0);
        add({{closed}, {device}, true});
    }

    const Assignment& job_;
    const ContainerPlan& plan_;
    const api::LocalImage& image_;
    const os::Account& user_;
    os::Path scratch_ = job_.prepared.scratch.bytes;
    std::map<os::Path, Mount> mounts_;  // Each is under its target.
    Strings words_;
};

}  // namespace

std::vector<RawText> prepare_run_command(const Assignment& job) try {
    const auto account = os::account_to_become(job.record.user);
    const os::Account user = account.value_or(os::own_account());
    const os::BorrowedRights rights(account);
    std::vector<RawText> command;
    for (std::string& word : RunCommand(job, user).make()) command.push_back({std::move(word)});
    return command;
} catch (const std::filesystem::filesystem_error& error) {
    fail(Fault::system, "{}", error.what());
}

}  // namespace berth::keeper
