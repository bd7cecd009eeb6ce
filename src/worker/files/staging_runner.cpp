#include "worker/files/staging_runner.h"

#include <unistd.h>

#include "base/log.h"
#include "snapshot/workspace.h"
#include "worker/files/setup.h"
#include "worker/own_environment.h"

namespace berth::worker {
namespace {

std::string folder_of_workspace(const api::Launch& launch) {
    return launch.workspace ? snapshot::Layout(launch.workspace->path.bytes).batch.filename() : "";
}

// A batch has a workspace for each edition of its code, and what was done in one does not serve another.
std::string purpose_in(const api::Launch& launch, std::string_view step) {
    return fmt::format("{} {}", step, folder_of_workspace(launch));
}

}  // namespace

StagingRunner::StagingRunner(net::Loop& loop, KeeperRunner& keepers, const Place& place, Bytes cache_size)
    : loop_(loop),
      keepers_(keepers),
      place_(place),
      cache_size_(cache_size),
      preparations_(loop, open_stream,
                    {std::bind_front(&StagingRunner::take_next_step, this),
                     [this](const api::Ended& ended) { listener_.on_ended(ended); }}),
      handovers_(
          loop, open_stream, [this](const api::Ended& ended) { listener_.on_ended(ended); },
          [this](const api::Ended& ended) { listener_.on_vacated(ended); }) {}

std::vector<api::HeldLaunch> StagingRunner::recover(Listener listener) {
    listener_ = listener;
    listener.on_ended = std::bind_front(&StagingRunner::on_ended, this);
    std::vector<api::HeldLaunch> held = keepers_.recover(std::move(listener));
    for (const std::string& user : os::list_directory(spec_.workspaces.bytes)) {
        const os::Path users = os::Path(spec_.workspaces.bytes) / user;
        for (const std::string& name : os::list_directory(users)) {
            const Strings words = split(name, ".-");
            if (words.size() < 3 || !contains(std::array{"parent", "parents", "container"}, words[1])) continue;
            const LaunchId id{to_integer(words[0]).value_or(0), static_cast<int>(to_integer(words[2]).value_or(0))};
            removals_.emplace(id, api::FileTask{.user = user, .remove_directory = RawText{users / name}});
            if (std::ranges::count(held, id, &api::HeldLaunch::id) == 0) remove_lent_directories(id);
        }
    }
    return held;
}

void StagingRunner::launch(const api::Launch& launch) {
    if (!launch.workspace && !launch.worker_env && !launch.parent_dir && !launch.parent_dirs &&
        !launch.checkpoints.installs && !launch.checkpoints.hands_over && launch.image.empty())
        return keepers_.launch(launch);
    Staged& staged = staged_[launch.id] = {.batch = launch.batch,
                                           .user = launch.user,
                                           .workspace = launch.workspace,
                                           .checkpoints = launch.checkpoints,
                                           .has_pulled_image = !launch.image.empty() && !is_image_file(launch.image),
                                           .time_limit = launch.time};
    api::Launch planned = launch;
    plan_steps(planned, staged);
    // Rootless podman keeps its state in the directory that comes with a login.
    if (launch.image.empty()) return take_next_step(std::move(planned));
    keepers_.log_in_for(launch, [this, planned] { take_next_step(planned); });
}

void StagingRunner::plan_steps(api::Launch& launch, Staged& staged) {
    api::FileTask for_batch{
        .user = launch.user, .unpack = launch.workspace, .cache_size = cache_size_, .reads_login = launch.worker_env};
    api::FileTask for_launch{.user = launch.user};
    const api::CheckpointPlan& plan = launch.checkpoints;
    if (launch.workspace) for_batch.own_directory = {snapshot::Layout(launch.workspace->path.bytes).user};
    // A parent's files come after the set-up, so that they count for more than what that makes.
    api::FileTask after_setup{.user = launch.user};
    api::FileTask& of_heir = launch.has_own_parent ? for_launch : after_setup;
    if (launch.workspace && !launch.parent_workspaces.empty())
        of_heir.heir = {*launch.workspace, launch.parent_workspaces};
    if (launch.parent_dir || launch.parent_dirs) plan_parent_dirs(launch, for_launch);
    if (plan.gathers || !plan.strays.empty()) for_launch.checkpoints = plan;

    const auto add = [&](const std::optional<Preparations::Step>& step) {
        staged.steps.emplace_back([step](const api::Launch&) { return step; });
    };
    if (launch.workspace || launch.worker_env) add(Preparations::Step{{for_batch}, true, purpose_in(launch, "unpack")});
    plan_environment(launch, staged);
    std::string heritage = "heir";
    for (const api::ParentWorkspace& parent : launch.parent_workspaces) heritage += ' ' + parent.version();
    if (after_setup.heir) add(Preparations::Step{{after_setup}, true, purpose_in(launch, heritage)});
    if (for_launch.heir || for_launch.parent_dir || for_launch.parent_dirs || for_launch.checkpoints)
        add(Preparations::Step{{for_launch}});
    if (plan.awaits_start) add({});
    if (plan.installs) add(Preparations::Step{{{.user = launch.user, .install = plan}}});
}

void StagingRunner::plan_environment(api::Launch& launch, Staged& staged) {
    if (!launch.image.empty()) {
        const os::Path scratch = lend_directory(launch, "container");
        launch.prepared.scratch = {scratch};
        staged.steps.emplace_back([this, scratch](const api::Launch& each) {
            const keeper::WantedImage wanted = image_wanted_by(each, place_);
            // A file may be built anew between any two jobs.
            return Preparations::Step{{{.user = each.user, .own_directory = {scratch.parent_path()}}, wanted},
                                      !is_image_file(wanted.name),
                                      fmt::format("image {} {}", wanted.digest, wanted.needs_cards),
                                      "the pull of its image"};
        });
        if (launch.image_digest.empty()) staged.steps.emplace_back([](const api::Launch&) { return std::nullopt; });
    }
    if (launch.setup.bytes.empty()) return;
    staged.steps.emplace_back([this](const api::Launch& each) {
        keeper::Assignment setup = setup_for(each, place_);
        if (setup.allowed_cards)
            setup.record.cgroup = {keepers_.cgroup_named(std::string(setup_cgroup_prefix) + folder_of_workspace(each))};
        // After a set-up that did not finish, it unpacks the workspace anew.
        const api::FileTask files{.user = each.user, .unpack = each.workspace, .cache_size = cache_size_};
        return Preparations::Step{
            {.files = files, .setup = std::move(setup)}, true, purpose_in(each, "setup"), "its --setup"};
    });
}

// The directory is yet to be made. It is removed when the launch is forgotten.
os::Path StagingRunner::lend_directory(const api::Launch& launch, std::string_view kind) {
    os::Path directory =
        snapshot::directory_of_user(spec_.workspaces.bytes, launch.user.empty() ? spec_.account : launch.user) /
        fmt::format("{}.{}-{}", launch.id.job, kind, launch.id.number);
    removals_.emplace(launch.id, api::FileTask{.user = launch.user, .remove_directory = RawText{directory}});
    return directory;
}

void StagingRunner::plan_parent_dirs(api::Launch& launch, api::FileTask& task) {
    const auto lend = [&](std::string_view kind) {
        const os::Path directory = lend_directory(launch, kind);
        task.own_directory = {directory.parent_path()};
        return RawText{directory};
    };
    if (launch.parent_dir && launch.parent_dir->directory.bytes.empty()) {
        launch.parent_dir->directory = lend("parent");
        task.parent_dir = launch.parent_dir;
    }
    if (launch.parent_dirs) {
        launch.parent_dirs->directory = lend("parents");
        task.parent_dirs = launch.parent_dirs;
        launch.parent_dirs->parents.clear();
    }
    const Placeholders placeholders{[&](std::string_view key) -> std::optional<std::string> {
        if (key == parent_dir_key && launch.parent_dir) return launch.parent_dir->directory.bytes;
        if (key == parent_dirs_key && launch.parent_dirs) return launch.parent_dirs->directory.bytes;
        return std::nullopt;
    }};
    launch.command = placeholders.fill_command(launch.command);
    for (RawText& entry : launch.context.overrides) entry.bytes = placeholders.fill_text(entry.bytes);
}

void StagingRunner::take_next_step(api::Launch launch, const TaskResult& last) {
    Staged& staged = staged_.at(launch.id);
    if (!last.environment.empty()) launch.context.environment = last.environment;
    std::ranges::copy(last.notes, std::back_inserter(staged.notes));
    if (last.image) launch.prepared.image = last.image;
    launch.prepared.setup_output.bytes += last.output.bytes;
    launch.time = staged.time_limit;
    if (staged.steps.empty()) {
        tell_what_is_awaited(launch.id, "");
        return keepers_.launch(launch);
    }
    std::optional<Preparations::Step> step = staged.steps.front()(launch);
    staged.steps.pop_front();
    if (step) {
        const std::string awaited = step->awaited;
        if (preparations_.add(launch, std::move(*step))) tell_what_is_awaited(launch.id, awaited);
        return;
    }
    tell_what_is_awaited(launch.id, "");
    const bool proposes_digest = launch.prepared.image && launch.image_digest.empty();
    if (proposes_digest) launch.image_digest = launch.prepared.image->digest;
    const api::Launch& ready = staged.ready.emplace(std::move(launch));
    listener_.on_ready(ready.id, proposes_digest ? ready.image_digest : "");
}

void StagingRunner::tell_what_is_awaited(LaunchId id, const std::string& awaited) {
    if (std::exchange(staged_.at(id).awaited, awaited) != awaited) listener_.on_started({.id = id, .awaited = awaited});
}

std::optional<api::Launch> StagingRunner::take_ready(LaunchId id) {
    const auto staged = staged_.find(id);
    return staged == staged_.end() ? std::nullopt : std::exchange(staged->second.ready, std::nullopt);
}

void StagingRunner::start(LaunchId id) {
    if (auto launch = take_ready(id)) take_next_step(std::move(*launch));
}

void StagingRunner::stop(const api::Stop& stop) {
    if (stop.cause == StopCause::cancel) handovers_.cancel(stop.id);
    if (!take_ready(stop.id) && !preparations_.withdraw(stop.id)) return keepers_.stop(stop);
    loop_.post(lifetime_.guard([this, id = stop.id] { listener_.on_ended({id, {.ending = Ending::withdrawn}}); }));
}

void StagingRunner::set_time_limit(const api::TimeLimit& limit) {
    if (const auto staged = staged_.find(limit.id); staged != staged_.end()) staged->second.time_limit = limit.time;
    keepers_.set_time_limit(limit);
}

void StagingRunner::on_ended(api::Ended ended) {
    const auto found = staged_.find(ended.id);
    if (found == staged_.end()) return listener_.on_ended(ended);
    const Staged& staged = found->second;
    // The workspace or the image may have been removed by hand since an earlier launch saw to it.
    const bool may_be_stale = (ended.outcome.refusal == Reason::no_directory && staged.workspace) ||
                              (ended.outcome.refusal && staged.has_pulled_image);
    if (may_be_stale && preparations_.forget_if_reused(staged.batch)) ended.outcome = {.ending = Ending::withdrawn};
    std::ranges::copy(staged.notes, std::back_inserter(ended.outcome.notes));
    // What a job had saved before its keeper was killed is worth as much as any other.
    const bool has_lost_its_keeper = ended.outcome.ending == Ending::lost;
    if (spec_.pool.empty() || (!ended.start && !has_lost_its_keeper)) return listener_.on_ended(ended);
    const api::CheckpointPlan& plan = staged.checkpoints;
    if (has_lost_its_keeper) ended.outcome.left_checkpoints = true;
    std::vector<api::FileOffer> offers;
    if (staged.workspace) offers.push_back({api::FileSet::workspace, staged.workspace->path});
    if (plan.hands_over && ended.outcome.left_checkpoints == true)
        offers.push_back({api::FileSet::checkpoints, plan.directory, plan.copy});
    if (offers.empty()) return listener_.on_ended(ended);
    if (ended.start) listener_.on_started(*ended.start);
    listener_.on_vacated(ended);
    handovers_.add(ended, staged.user, offers);
}

void StagingRunner::forget(const api::Receipt& receipt) {
    keepers_.forget(receipt);
    staged_.erase(receipt.id);
    remove_lent_directories(receipt.id);
}

void StagingRunner::remove_lent_directories(LaunchId id) {
    try {
        while (const auto removal = removals_.extract(id)) start_file_helper(removal.mapped(), {});
    } catch (const Error& error) {
        log::warn("{}", error.what());
    }
}

}  // namespace berth::worker
