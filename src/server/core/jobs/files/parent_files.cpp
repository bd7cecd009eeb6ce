#include "server/core/jobs/files/parent_files.h"

#include <charconv>
#include "server/core/jobs/files/copies.h"
#include "server/store/job_directories.h"

namespace berth::core {
namespace {

std::string holder_of_workspace(const AttemptPart& part) {
    return part.has_local_workspace ? store::servers_machine : part.worker;
}

bool is_lost(const AttemptPart& part) {
    return part.outcome && part.outcome->ending == Ending::lost;
}

// What an attempt that was lost has written may be out of reach for good, so nobody waits for it.
std::optional<Time> end_of_work(const AttemptPart& part) {
    return part.outcome && part.outcome->exit_code && !is_lost(part) ? part.outcome->at : std::nullopt;
}

bool inherits_from(const Batch& heir, const Batch& parent) {
    return heir.snapshot && parent.snapshot && heir.request.user == parent.request.user &&
           heir.snapshot->real_top == parent.snapshot->real_top;
}

IdRanges parents_of(const Job& job, const Batch& batch) {
    IdRanges parents = batch.after;
    if (batch.first_parent) parents.push_back(batch.parents_of(job.ids));
    return normalised(std::move(parents));
}

// berth's directories are named after a job or a batch, so only the numbers in a path need looking up.
class NamedJobs {
public:
    NamedJobs(const JobTable& table, const Batch& batch) : table_(table), batch_(batch) {}

    void look_through(std::string_view text) {
        for (size_t at = 0; (at = text.find('/', at)) != std::string_view::npos;) {
            JobId id = 0;
            std::from_chars(text.data() + ++at, text.data() + text.size(), id);
            if (id <= 0 || id >= batch_.id()) continue;
            for (const auto& [path, ids] : directories_of(id)) {
                const std::string_view before = text.substr(0, at);
                if (before.ends_with(path.substr(0, path.rfind(fmt::format("/{}", id)) + 1))) found.push_back(ids);
            }
        }
    }

    IdRanges found;

private:
    using Directories = std::vector<std::pair<std::string, IdRange>>;

    Directories directories_of(JobId id) {
        constexpr size_t most_lookups = 1000;
        if (!known_.contains(id) && known_.size() >= most_lookups) return {};
        const auto [entry, is_new] = known_.try_emplace(id);
        const auto job = is_new ? table_.find(id) : std::nullopt;
        if (!job || table_.batch(job->batch)->request.user != batch_.request.user) return entry->second;
        for (const CheckpointCopy& copy : job->copies) entry->second.emplace_back(copy.path.bytes, job->ids);
        for (const store::JobDirectory& workspace : store::workspaces_of(table_.store(), id))
            entry->second.emplace_back(os::Path(workspace.path.bytes).parent_path(), table_.batch(job->batch)->ids);
        return entry->second;
    }

    const JobTable& table_;
    const Batch& batch_;
    std::map<JobId, Directories> known_;
};

api::ParentDirectory directory_of_parent(const JobTable& table, const Job& parent, const AttemptPart* neighbour) {
    const std::optional<Generation> result = final_generation_of(table, parent);
    if (!result) return {.job = parent.id()};
    for (const CheckpointCopy& copy : parent.copies) {
        if (neighbour != nullptr && copy.generation == result->number && result->directories.size() == 1 &&
            copy.stash.empty() && copy.disk == neighbour->disk) {
            const os::Path root = table.node(neighbour->worker).spec.checkpoint_root.bytes;
            return {.directory = {root / os::Path(copy.path.bytes).filename()}, .job = parent.id()};
        }
    }
    return {.generation = result->number, .sources = result->sources(), .job = parent.id()};
}

// A plain retry would have found its files there.
const AttemptPart* part_with_earlier_code(const Job& job, const AttemptPart& latest) {
    for (const Attempt& attempt : std::views::reverse(job.attempts)) {
        for (const AttemptPart& part : attempt.parts) {
            if (part.edition != latest.edition && part.pool == latest.pool &&
                holder_of_workspace(part) == holder_of_workspace(latest) && (end_of_work(part) || is_lost(part)))
                return &part;
        }
    }
    return nullptr;
}

}  // namespace

api::ParentDirectory parent_directory_for(const JobTable& table, const Job& job, const AttemptPart& part) {
    const auto parent = table.find(table.batch(job.batch)->parent_of(job.id()).value());
    return parent ? directory_of_parent(table, *parent, &part) : api::ParentDirectory{};
}

api::ParentDirectories parent_directories_for(const JobTable& table, const Batch& batch, const AttemptPart& part) {
    api::ParentDirectories all;
    for (const IdRange ids : batch.after) {
        table.each_run(ids, {}, [&](const Job& parent) {
            // A container could not follow links to the parents' own directories.
            if (!parent.attempts.empty())
                all.parents.push_back(directory_of_parent(table, parent, batch.image.empty() ? &part : nullptr));
        });
    }
    return all;
}

bool may_read_checkpoints(const Batch& batch, JobId job, JobId other) {
    const auto has_it = [&](IdRange ids) { return ids.overlaps(IdRange::only(other)); };
    return batch.origin_of(job) == other || (batch.uses_parent_dir && batch.parent_of(job) == other) ||
           (batch.uses_parent_dirs && std::ranges::any_of(batch.after, has_it));
}

std::vector<api::ParentWorkspace> parent_workspaces_of(const JobTable& table, const Job& job, const AttemptPart& part) {
    const auto batch = table.batch(job.batch);
    std::map<std::tuple<JobId, std::string, int>, std::pair<Time, api::ParentWorkspace>> found;
    const auto is_at_hand = [&](const std::string& holder) {
        return holder == store::servers_machine || table.sessions().of(holder) != nullptr;
    };
    const auto add = [&](const Batch& owner, IdRange ids, const std::string& worker, int edition, Time ended_at) {
        auto& known = found[{owner.id(), worker, edition}];
        if (ended_at >= known.first)
            known = {ended_at, {ids, owner.id(), worker, owner.edition(edition).snapshot.digest, ended_at, edition}};
    };
    table.each_batch(parents_of(job, *batch), [&](const Batch& parent, IdRange ids) {
        const bool has_no_files =
            !table.live_batches().contains(parent.id()) && !table.store().has_holding({parent.id(), true});
        if (!inherits_from(*batch, parent) || has_no_files) return;
        // A batch may have a million jobs, but only as many workspaces as there are workers.
        const bool is_whole = ids == parent.ids && ids.size() > 1;
        table.each_run(is_whole ? IdRange() : ids, {}, [&](const Job& run) {
            for (const Attempt& attempt : run.attempts) {
                for (const AttemptPart& each : attempt.parts) {
                    const std::string holder = holder_of_workspace(each);
                    // What the latest code has kept of earlier code's files is in its own workspace.
                    const bool has_latest_code = each.edition == run.attempts.back().part(0).edition;
                    if (has_latest_code && (end_of_work(each) || (is_lost(each) && is_at_hand(holder))))
                        add(parent, ids, holder, each.edition, end_of_work(each).value_or(Time()));
                }
            }
        });
        for (const store::JobDirectory& workspace : store::workspaces_of(table.store(), parent.id())) {
            if (is_whole && (workspace.used_until || is_at_hand(workspace.worker)))
                add(parent, ids, workspace.worker, workspace.edition, workspace.used_until.value_or(Time()));
            const auto known = found.find({parent.id(), workspace.worker, workspace.edition});
            if (known != found.end() && workspace.used_until) known->second.second.used_until = *workspace.used_until;
        }
    });
    if (const AttemptPart* earlier = part_with_earlier_code(job, part))
        add(*batch, job.ids, holder_of_workspace(*earlier), earlier->edition, end_of_work(*earlier).value_or(Time()));
    std::multimap<Time, api::ParentWorkspace, std::greater<>> by_end;
    for (auto& [key, entry] : found) by_end.insert(std::move(entry));
    std::vector<api::ParentWorkspace> workspaces;
    for (auto& [time, workspace] : by_end) workspaces.push_back(std::move(workspace));
    return workspaces;
}

bool may_inherit(const JobTable& table, const Job& job, const api::ParentWorkspace& workspace) {
    const auto batch = table.batch(job.batch);
    if (workspace.batch == job.batch) return true;
    const IdRange named = IdRange::only(workspace.jobs.first);
    bool may = false;
    table.each_batch({named}, [&](const Batch& parent, IdRange /*ids*/) {
        may = parent.id() == workspace.batch && inherits_from(*batch, parent);
    });
    return may &&
           std::ranges::any_of(parents_of(job, *batch), [&](IdRange ids) { return ids.within(named).size() > 0; });
}

IdRanges parents_to_inherit_from(const JobTable& table, const Batch& batch) {
    IdRanges parents;
    table.each_batch(batch.snapshot ? batch.after : IdRanges(), [&](const Batch& parent, IdRange ids) {
        if (inherits_from(batch, parent)) parents.push_back(ids);
    });
    return normalised(std::move(parents));
}

IdRanges jobs_whose_files_are_used_by(const JobTable& table, const Batch& batch, const Context& context,
                                      const std::vector<std::string_view>& lines) {
    NamedJobs named(table, batch);
    named.found = batch.uses_checkpoints_of_after() ? batch.after : parents_to_inherit_from(table, batch);
    if (batch.origins) std::ranges::copy(batch.origins->jobs, std::back_inserter(named.found));
    named.look_through(batch.cwd.bytes);
    std::vector texts{&batch.command, &batch.appended, &context.overrides};
    for (const SweepAxis& axis : batch.sweep) texts.push_back(&axis.values);
    if (context.slurm) texts.insert(texts.end(), {&context.slurm->arguments, &context.slurm->environment});
    if (context.slurm) named.look_through(context.slurm->script.bytes);
    for (const auto* words : texts) {
        for (const RawText& word : *words) named.look_through(word.bytes);
    }
    for (const std::string_view line : lines) named.look_through(line);
    return normalised(std::move(named.found));
}

std::optional<std::string> warning_on_removed_parents(const JobTable& table, const Batch& batch, IdRange jobs) {
    for (const IdRange parents :
         batch.snapshot || batch.uses_parent_dirs ? parents_of({.ids = jobs}, batch) : IdRanges()) {
        int64_t found = 0;
        for (const auto& [state, count] : table.store().tally(parents)) found += count;
        if (found < parents.size())
            return fmt::format("a parent of {} has been removed, with any files that it wrote", name_jobs({jobs}));
    }
    return std::nullopt;
}

void note_workspace(JobTable& table, const Batch& batch, const AttemptPart& part) {
    store::add_workspace(table.store(), batch.id(),
                         {.worker = holder_of_workspace(part),
                          .user = batch.request.user,
                          .path = part.workspace,
                          .pool = part.pool,
                          .used_until = end_of_work(part),
                          .edition = part.edition});
}

}  // namespace berth::core
