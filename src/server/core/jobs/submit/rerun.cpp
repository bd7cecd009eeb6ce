#include "server/core/jobs/submit/rerun.h"

#include "base/digest.h"
#include "base/json.h"
#include "server/core/jobs/files/copies.h"
#include "server/core/jobs/files/parent_files.h"
#include "server/core/jobs/submit/command_checks.h"
#include "server/core/jobs/submit/draft.h"
#include "server/core/jobs/submit/last.h"
#include "server/core/jobs/submit/rerun_plan.h"
#include "server/core/jobs/submit/submission.h"
#include "server/core/jobs/waiting/admission.h"
#include "server/core/jobs/waiting/dependencies.h"
#include "server/core/jobs/waiting/explanation.h"
#include "server/core/jobs/waiting/services.h"

namespace berth::core {
namespace {

void require_room_for(JobTable& table, const Caller& caller, const std::vector<Batch>& batches) {
    table.require_room_on_disk();
    Backlog trial = table.backlog_of(caller.user);
    for (const Batch& batch : batches) {
        const Job jobs{.ids = batch.ids};
        trial.require_room_for(batch);
        trial.require_room_for(jobs, batch);
        trial.count(batch, 1);
        trial.count(jobs, batch, 1);
    }
}

// A job that begins with nothing would pass for one that has gone on.
void check_origins(const JobTable& table, const IdRanges& origins, Strings& warnings) {
    IdRanges without_files;
    bool has_files = false;
    for (const IdRange ids : origins) {
        table.each_run(ids, {}, [&](const Job& job) {
            if (!job.end) fail(Fault::refused, "--resume: job {} has not ended; wait for it, or cancel it", job.id());
            const std::optional<Generation> result = final_generation_of(table, job);
            if (result && result->reach == Reach::gone)
                fail(Fault::refused, "--resume: job {}: {}", job.id(), describe_obstacle(table, job, *result));
            if (result && result->reach != Reach::now)
                warnings.push_back(
                    fmt::format("--resume waits for job {}: {}", job.id(), describe_obstacle(table, job, *result)));
            result && !result->sources().empty() ? void(has_files = true) : without_files.push_back(job.ids);
        });
    }
    if (without_files.empty()) return;
    const std::string text = fmt::format("--resume: there is nothing in the $BERTH_CHECKPOINT_DIR of {}",
                                         name_jobs(normalised(std::move(without_files))));
    if (!has_files) fail(Fault::refused, "{}", text);
    warnings.push_back(text);
}

class Rerun {
public:
    Rerun(JobTable& table, const Caller& caller, const api::RerunRequest& request)
        : table_(table), caller_(caller), request_(request), plan_(plan_rerun(table, caller, request, warnings_)) {
        check_label(request.name.value_or(""));
        check_label(request.session);
        if (request.resume) check_origins(table, parse_ids(request.ids), warnings_);
        for (const SweepAxis& axis : request.sweep) {
            if (request.set.contains(axis.key)) fail(Fault::usage, "--set and --sweep both give {}", axis.key);
        }
        for (const Portion& portion : plan_.portions) {
            if (!batches_.empty() && batches_.back().max_running > 0 && (&portion - 1)->batch == portion.batch)
                warnings_.push_back(fmt::format(
                    "the jobs of batch {} become several batches, and its --max-running holds for each of them apart",
                    portion.batch));
            batches_.push_back(batch_to_repeat(portion));
            count_ += portion.new_size();
        }
    }

    api::Changed carry_out() {
        // A client that lost the answer asks again, and must not get a second set of jobs.
        std::string key = stored_key(caller_, request_.key);
        const std::string digest = sha256_hex(to_compact_json(request_)).substr(0, 16);
        if (const auto earlier = request_.dry_run ? std::nullopt : earlier_batch_with(table_, key, digest)) {
            const IdRange ids = table_.batch(*earlier)->rerun_ids.value_or(IdRange{*earlier, *earlier + count_ - 1});
            return answer(ids.size(), {ids});
        }
        const IdRange ids{table_.last_id() + 1, table_.last_id() + count_};
        const Renumbering renumbered(plan_.portions, ids.first);
        for (size_t i = 0; i < batches_.size(); ++i) link(batches_[i], plan_.portions[i], renumbered);
        require_room_for(table_, caller_, batches_);
        if (request_.dry_run) return answer(count_, renumbered.old_ids().within(IdRange::all()));
        keep_submissions_apart();
        batches_.front().request_digest = digest;
        batches_.front().rerun_ids = ids;
        std::vector<Job> queued;
        for (size_t i = 0; i < batches_.size(); ++i)
            queued.push_back(queue(plan_.portions[i], std::move(batches_[i]), std::exchange(key, "")));
        note_submission(table_, caller_.user, request_.session, ids);
        for (const Job& jobs : queued) {
            if (const auto why = explain_if_unschedulable(table_, jobs, *table_.batch(jobs.batch))) {
                warnings_.push_back("unschedulable: " + why->summary);
            } else if (jobs.approval) {
                warnings_.push_back("held for approval: " + jobs.approval->rule);
            } else if (const Job first = table_.get(jobs.id()); first.end && !first.end->is_no_failure) {
                warnings_.push_back(fmt::format("job {} is cancelled: {}", first.id(), first.end->detail));
            }
        }
        return answer(count_, {ids});
    }

private:
    api::Changed answer(int64_t count, const IdRanges& ids) const {
        const std::set<std::string> distinct(warnings_.begin(), warnings_.end());
        return {count, format_ids(ids), {distinct.begin(), distinct.end()}};
    }

    // Until it is queued, it has the ids of the first of its originals on.
    Batch batch_to_repeat(const Portion& portion) {
        const auto original = table_.batch(portion.batch);
        const bool is_swept = portion.takes_values && !request_.sweep.empty();
        Batch batch{*original,
                    is_swept ? values_for(*original, portion.ids, request_.sweep) : values_for(*original, portion.ids)};
        batch.ids = {portion.ids[0].first, portion.ids[0].first + portion.new_size() - 1};
        if (original->first_parent) batch.first_parent = original->parents_of(batch.ids).first;
        batch.templated = batch.templated || is_swept;
        batch.request = portion.request;
        batch.is_rerun = true;
        batch.submitted_at = table_.now();
        give_code(batch, *original, portion);
        if (portion.takes_values) set_values(batch);
        // Jobs that were picked from a search have won already, and must not be weeded out among each other.
        if (count_ids(plan_.replaced.within(original->ids)) < original->ids.size()) batch.prune.reset();
        if (portion.is_named) change_named(batch, portion);
        if (const auto origin = batch.origins ? std::nullopt : original->origin_of(batch.id()))
            warnings_.push_back(
                fmt::format("job {} began with the checkpoints of job {}, but its rerun begins with none; see --resume",
                            batch.id(), *origin));
        batch.size = original->size + record_size(batch) - record_size(*original);
        if (portion.takes_values) check_changes(batch, *original, portion);
        return batch;
    }

    void give_code(Batch& batch, const Batch& original, const Portion& portion) const {
        std::optional<Edition> code;
        // A dependant that was meant to run the live code stays so, unless the jobs before it ran that too.
        if (request_.code &&
            (original.snapshot || portion.is_named || !table_.batch(plan_.portions[0].batch)->snapshot))
            code = edition_for(original, *request_.code);
        if (request_.code && !code && portion.is_named)
            fail(Fault::usage, "--snapshot: job {} is from another checkout than {}; rerun it by itself", batch.id(),
                 request_.code->snapshot.top.bytes);
        if (!code && original.snapshot) code = original.edition(portion.edition);
        if (!code) return;
        batch.snapshot = code->snapshot;
        batch.commit = code->commit;
    }

    void set_values(Batch& batch) const {
        for (const auto& [key, value] : request_.set) {
            const auto axis = std::ranges::find(batch.sweep, key, &SweepAxis::key);
            if (axis == batch.sweep.end()) fail_for_key("--set", key, batch);
            // The axis keeps its length, so that the job keeps its other values and its index.
            std::ranges::fill(axis->values, value);
            check_arguments(axis->values);
        }
    }

    [[noreturn]] static void fail_for_key(const char* flag, const std::string& key, const Batch& batch) {
        Strings keys;
        for (const SweepAxis& axis : batch.sweep) keys.push_back(axis.key);
        fail(Fault::usage, "{}: job {} has no sweep key '{}'{}", flag, batch.id(), key,
             keys.empty() ? "; add arguments after -- instead" : "; its keys are " + join(keys, ", "));
    }

    void change_named(Batch& batch, const Portion& portion) {
        std::ranges::move(revise_request(table_, caller_, request_.resources, batch.request),
                          std::back_inserter(warnings_));
        batch.name = request_.name.value_or(batch.name);
        batch.appended.insert(batch.appended.end(), request_.arguments.begin(), request_.arguments.end());
        check_arguments(batch.appended);
        note_use_of_parents(batch, keys_used_by(batch.appended));
        if (request_.prune || request_.prune_after) batch.prune = prune_rule_for(request_, batch.ids.size(), warnings_);
        if (request_.resume) batch.origins = {portion.ids, portion.copies};
    }

    // Throws if the new jobs could not run, and warns of a change that may not do what was meant.
    void check_changes(const Batch& batch, const Batch& original, const Portion& portion) {
        if (request_.set.empty() && request_.sweep.empty() && request_.arguments.empty() && !request_.name) return;
        std::vector<RawText> texts = table_.store().context(portion.batch).overrides;
        check_filled_sizes(texts_to_fill(batch, texts), batch.sweep);
        check_sweep_values(batch);
        if (!portion.is_named) return;
        for (const auto* words : {&batch.command, &batch.appended})
            texts.insert(texts.end(), words->begin(), words->end());
        const std::set<std::string> used = keys_used_by(texts);
        for (const auto& [key, value] : request_.set) {
            if (!used.contains(key))
                warnings_.push_back(fmt::format("the command has no {{{}}}, so that --set changes only a label", key));
        }
        if (portion.copies > 1 && (used.contains("i") || keys_in(batch.output.bytes).contains("i")))
            warnings_.emplace_back(
                "the jobs that come from one old job all have its {i}; name their files by their values");
        for (const SweepAxis& axis : request_.sweep) {
            if (used.contains(axis.key)) continue;
            if (std::ranges::count(original.sweep, axis.key, &SweepAxis::key) == 0)
                fail_for_key("--sweep", axis.key, original);
            warnings_.push_back(fmt::format("the command has no {{{}}}, so that --sweep only repeats it", axis.key));
        }
        const std::string line = batch.shell ? table_.command_of(original, batch.id()).back().bytes : "";
        if (!request_.arguments.empty() && line.find_first_of("|#;&\n") != std::string::npos)
            warnings_.emplace_back(
                "the arguments go at the very end of the shell line, which has several commands or a comment");
    }

    IdRanges with_new_ids(const IdRanges& kept, const IdRanges& awaited, const Renumbering& renumbered) const {
        IdSet ids;
        for (const IdRange range : kept) ids.add(range);
        for (const IdRange range : plan_.replaced.within(IdRange::all())) ids.remove(range);
        for (const IdRange range : renumbered(awaited)) ids.add(range);
        return ids.within(IdRange::all());
    }

    // A job that --sweep has left out has no new id, so nothing can follow it alone.
    void require_successors(const Batch& batch, IdRange originals, const Renumbering& renumbered) const {
        std::vector needed{batch.after, batch.after_any, batch.after_start};
        if (batch.first_parent) needed.push_back({batch.parents_of(originals)});
        for (const IdRanges& ids : needed) {
            if (plan_.replaced.overlaps(ids) && renumbered(ids).empty())
                fail(Fault::usage,
                     "job {} follows {}, which --sweep leaves out as it is like an earlier one; rerun only that",
                     originals.first, name_jobs(ids));
        }
    }

    // It waits for the parents that run again. Of the others, a named job keeps only those whose files it got.
    void link(Batch& batch, const Portion& portion, const Renumbering& renumbered) {
        const IdRange originals = portion.ids[0];
        const auto original = table_.batch(portion.batch);
        check_parents(table_, batch);
        require_successors(batch, originals, renumbered);
        table_.require_parents(batch, originals);
        if (auto warning = warning_on_removed_parents(table_, batch, originals)) warnings_.push_back(*warning);
        const bool has_one_parent = batch.uses_parent_dir && !batch.first_parent;
        IdRanges kept = batch.after;
        if (portion.is_named && !batch.uses_checkpoints_of_after()) {
            kept.clear();
            for (const IdRange ids : parents_to_inherit_from(table_, batch))
                table_.each_run(ids, {JobState::succeeded}, [&](const Job& jobs) { kept.push_back(jobs.ids); });
        }
        batch.after = with_new_ids(kept, batch.after, renumbered);
        const auto relink = [&](IdRanges& ids) {
            ids = with_new_ids(portion.is_named ? IdRanges() : ids, ids, renumbered);
        };
        relink(batch.after_any);
        relink(batch.after_start);
        std::ranges::for_each(batch.after_failure, relink);
        std::erase(batch.after_failure, IdRanges());
        IdRanges parents = batch.first_parent ? renumbered({original->parents_of(originals)}) : IdRanges();
        if (batch.first_parent && parents.empty()) parents = {original->parents_of(originals)};
        if ((batch.first_parent && count_ids(parents) != batch.ids.size()) ||
            (has_one_parent && count_ids(batch.after) != 1))
            fail(Fault::usage,
                 "--sweep would leave job {} without a parent of its own; rerun only its parent with --sweep, or "
                 "submit it anew with --after-each or --after",
                 batch.id());
        if (batch.first_parent) batch.first_parent = parents.front().first;
        note_use_of_parents(batch, {});
        if (batch.needs) link_to_service(batch, renumbered);
    }

    void link_to_service(Batch& batch, const Renumbering& renumbered) {
        const IdRanges successors = renumbered({IdRange::only(batch.needs.value())});
        if (successors.empty()) return check_service_of(table_, batch, warnings_);
        if (count_ids(successors) > 1)
            fail(Fault::usage, "--sweep would give job {} several services; submit it anew for each, with --needs",
                 batch.id());
        batch.needs = successors.front().first;
    }

    // Callbacks and --max-failures hold for a submission, so only jobs that have shared one share a new one.
    void keep_submissions_apart() {
        const std::vector<Portion>& portions = plan_.portions;
        const auto origin = [&](size_t i) { return table_.batch(portions[i].batch)->submission_ids().first; };
        IdRange ids{0, table_.last_id()};
        for (size_t first = 0, end = 0; first < portions.size();) {
            for (ids.first = ids.last + 1; end < portions.size() && origin(end) == origin(first); ++end)
                ids.last += portions[end].new_size();
            for (const bool has_several = end - first > 1; first < end; ++first)
                batches_[first].submission = has_several ? std::optional(ids) : std::nullopt;
        }
    }

    Job queue(const Portion& portion, Batch batch, const std::string& key) {
        batch.ids = {table_.last_id() + 1, table_.last_id() + portion.new_size()};
        std::string list;
        for (const IdRange ids : batch.has_lines() ? portion.ids : IdRanges()) table_.store().append_lines(ids, list);
        std::vector<std::string_view> lines;
        for (size_t at = 0; at < list.size(); at += lines.back().size() + 1)
            lines.insert(lines.end(), static_cast<size_t>(portion.copies), &list[at]);
        Job jobs = waiting(table_, {.ids = batch.ids, .batch = batch.id(), .queued_at = table_.now()}, batch);
        jobs.awaits_dependencies = may_have_to_wait(table_, batch);
        batch.needed_approval = jobs.approval.has_value();
        Context context = table_.store().context(portion.batch);
        batch.uses_files_of = jobs_whose_files_are_used_by(table_, batch, context, lines);
        context.named_files.clear();  // A rerun is meant to run them as they are now.
        if ((portion.is_named && request_.resources.contains("cpus")) ||
            batch.request.millicpus != table_.batch(portion.batch)->request.millicpus)
            context.threads = threads_for(batch.request.millicpus);
        accept(table_, caller_, batch, context, key, lines, jobs);
        return jobs;
    }

    JobTable& table_;
    const Caller& caller_;
    const api::RerunRequest& request_;
    Strings warnings_;
    RerunPlan plan_;
    std::vector<Batch> batches_;  // There is one for each portion.
    int64_t count_ = 0;
};

}  // namespace

api::Changed rerun(JobTable& table, const Caller& caller, api::RerunRequest request) {
    draw_samples(request, request.key);
    return Rerun(table, caller, request).carry_out();
}

}  // namespace berth::core
