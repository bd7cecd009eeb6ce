#include "fake_disks.h"

#include "transfer/checkpoint_layout.h"

namespace berth::testing {
namespace {

std::string draft_of(const RawText& directory, int copy) {
    return transfer::CheckpointLayout(directory.bytes).draft(copy);
}

void merge(FakeDisks::Saves& into, const FakeDisks::Saves& saves) {
    for (const auto& [rank, save] : saves) into[rank] = std::max(into[rank], save);
}

bool includes(FakeDisks::Saves all, const FakeDisks::Saves& some) {
    return std::ranges::all_of(some, [&](const auto& save) { return all[save.first] >= save.second; });
}

}  // namespace

void FakeDisks::expect_start(LaunchId attempt, const std::function<bool(const std::string&)>& can_reach) {
    std::map<int, Directory> by_attempt;
    for (const auto& [place, directory] : directories_) {
        if (directory.job != attempt.job || directory.ranks.empty() || !can_reach(place.first)) continue;
        Directory& all = by_attempt[directory.attempt];
        merge(all.saves, directory.owed);
        all.ranks.insert(directory.ranks.begin(), directory.ranks.end());
        all.rank_count = directory.rank_count;
    }
    std::erase_if(by_attempt, [](const auto& entry) {
        return entry.second.saves.empty() || std::ssize(entry.second.ranks) < entry.second.rank_count;
    });
    expected_.try_emplace(attempt, by_attempt.empty()
                                       ? std::pair(0, Saves())
                                       : std::pair(by_attempt.rbegin()->first, by_attempt.rbegin()->second.saves));
}

void FakeDisks::expect_resumption(JobId heir, const Job& origin) {
    inherited_[heir] = saved_[{origin.id(), origin.attempts.back().first_launch()}];
}

const FakeDisks::Directory* FakeDisks::find(const Job& job, const CheckpointCopy& copy) const {
    const std::string stash = fmt::format("{}/{}/{}", handed_over, job.id(), copy.stash);
    const std::vector<Place> places =
        copy.stash.empty() ? std::vector<Place>{{copy.disk, draft_of(copy.path, copy.id)}, {copy.disk, copy.path.bytes}}
                           : std::vector<Place>{{servers, stash}};
    for (const Place& place : places) {
        if (directories_.contains(place)) return &directories_.at(place);
    }
    return nullptr;
}

std::optional<Snag> FakeDisks::gather(const core::JobTable& table, const std::string& disk, const api::Launch& launch) {
    const api::CheckpointPlan& plan = launch.checkpoints;
    const Job job = table.get(plan.origin > 0 ? plan.origin : launch.id.job);
    const std::vector<core::Generation> generations = core::generations_of(table, job);
    const auto generation = std::ranges::find(generations, plan.generation, &core::Generation::number);
    Directory draft{launch.id.job};
    for (const transfer::RanksCopy& source : plan.sources) {
        const CheckpointCopy* copy =
            generation == generations.end() ? nullptr : generation->directory_of(source.ranks.front());
        if (copy == nullptr || core::reach_of(table, *copy) != core::Reach::now ||
            wiped_.contains(copy->stash.empty() ? copy->disk : ""))
            return Snag{SnagKind::source_away, source.id};
        const Directory* found = find(job, *copy);
        if (found == nullptr) continue;
        merge(draft.saves, found->saves);
        if (plan.origin > 0) continue;
        merge(draft.owed, found->owed);
        draft.attempt = std::max(draft.attempt, found->attempt);
    }
    directories_[{disk, draft_of(plan.directory, plan.copy)}] = draft;
    return std::nullopt;
}

void FakeDisks::start(const std::string& disk, const api::Launch& launch) {
    const Place place{disk, launch.checkpoints.directory.bytes};
    const LaunchId attempt = attempt_of_[launch.id] = attempt_of(launch);
    for (const LaunchId other : writers_[place])
        EXPECT_EQ(attempt_of_.at(other), attempt) << "two attempts of job " << attempt.job << " write one directory";
    writers_[place].insert(launch.id);
    if (auto draft = directories_.extract({disk, draft_of(launch.checkpoints.directory, launch.checkpoints.copy)});
        draft && launch.checkpoints.installs)
        directories_[place] = std::move(draft.mapped());
    Directory& directory = directories_[place];
    if (directory.attempt != attempt.number) {
        const auto& [newest, saves] = expected_.at(attempt);
        EXPECT_TRUE(directory.attempt > newest || includes(directory.saves, saves) || was_lost_after(newest, attempt))
            << "launch " << launch.id.number << " of job " << attempt.job << " begins without what launch " << newest
            << " has saved";
        EXPECT_TRUE(includes(directory.saves, inherited_[attempt.job]) || was_lost_after(0, attempt))
            << "job " << attempt.job << " begins without what it was to resume from";
        directory = {attempt.job,
                     directory.saves,
                     attempt.number,
                     {},
                     launch.gang ? static_cast<int>(launch.gang->addresses.size()) : 1,
                     directory.owed};
    }
    directory.ranks.insert(launch.id.number - attempt.number);
}

// The server cannot know that such an attempt has saved nothing, so its directory counts as the newest.
bool FakeDisks::was_lost_after(int newest, LaunchId attempt) const {
    const auto next = unheard_of_.upper_bound({attempt.job, newest});
    return next != unheard_of_.end() && *next < attempt;
}

void FakeDisks::save(const std::string& disk, const api::Launch& launch) {
    const LaunchId attempt = attempt_of(launch);
    const int rank = launch.id.number - attempt.number;
    Directory& directory = directories_[{disk, launch.checkpoints.directory.bytes}];
    directory.job = attempt.job;
    saved_[attempt][rank] = directory.saves[rank] = ++last_save_;
    const auto next = expected_.upper_bound(attempt);
    if (next == expected_.end() || next->first.job != attempt.job) directory.owed[rank] = last_save_;
}

bool FakeDisks::end(const std::string& disk, const api::Launch& launch) {
    const Place place{disk, launch.checkpoints.directory.bytes};
    writers_[place].erase(launch.id);
    return directories_.contains(place) && !directories_.at(place).saves.empty();
}

void FakeDisks::hand_over(const std::string& disk, const api::Launch& launch) {
    const auto own = directories_.find({disk, launch.checkpoints.directory.bytes});
    if (own != directories_.end())
        directories_[{servers, fmt::format("{}/{}/{}", handed_over, launch.id.job,
                                           api::stash_of_checkpoints(launch.id))}] = own->second;
}

void FakeDisks::remove(const Place& place) {
    std::erase_if(directories_, [&](const auto& entry) {
        return entry.first.first == place.first && (entry.first.second + '/').starts_with(place.second + '/');
    });
}

void FakeDisks::wipe(const std::string& disk) {
    wiped_.insert(disk);
    std::erase_if(directories_, [&](const auto& entry) { return entry.first.first == disk; });
}

void FakeDisks::check_has_files(const core::JobTable& table, const Job& succeeded) const {
    const auto saved = saved_.find({succeeded.id(), succeeded.attempts.back().first_launch()});
    if (saved == saved_.end()) return;
    const std::vector<core::Generation> generations = core::generations_of(table, succeeded);
    Saves found;
    for (const CheckpointCopy& copy :
         generations.empty() ? std::vector<CheckpointCopy>() : generations.front().directories) {
        if (const Directory* directory = find(succeeded, copy)) merge(found, directory->saves);
    }
    EXPECT_TRUE(includes(found, saved->second))
        << "job " << succeeded.id() << " has succeeded, but its files are not where its record says";
}

void FakeDisks::check_has_none(JobId removed) const {
    for (const auto& [place, directory] : directories_) {
        EXPECT_TRUE(directory.job != removed || directory.saves.empty() || place.first.starts_with("rented"))
            << "job " << removed << " was removed, but " << place.second << " is still on " << place.first;
    }
}

}  // namespace berth::testing
