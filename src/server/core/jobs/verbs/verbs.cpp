#include "server/core/jobs/verbs/verbs.h"

#include "server/core/jobs/files/copies.h"
#include "server/core/jobs/files/parent_files.h"
#include "server/core/jobs/running/attempt_text.h"
#include "server/core/jobs/running/dispatch.h"
#include "server/core/jobs/running/outcomes.h"
#include "server/core/jobs/submit/last.h"
#include "server/core/jobs/submit/submission.h"
#include "server/core/jobs/table/past_use.h"
#include "server/core/jobs/verbs/edits.h"
#include "server/core/jobs/waiting/admission.h"
#include "server/core/jobs/waiting/avoidance.h"
#include "server/core/jobs/waiting/dependencies.h"

namespace berth::core {
namespace {

using Call = const VerbCall&;
using Jobs = const Job&;

void warn(Call call, const Strings& warnings) {
    call.notes.warnings.insert(warnings.begin(), warnings.end());
}

bool changes_only_the_time(Call call) {
    return call.change.resources.size() == 1 && call.change.resources.contains("time");
}

Request edited_request(Call call, Jobs jobs) {
    Request request = request_of(jobs, *call.table.batch(jobs.batch));
    warn(call, revise_request(call.table, call.caller, call.change.resources, request));
    return request;
}

std::string reason_given(Call call) {
    return call.change.reason.substr(0, 1000);
}

EventNote note_on(Call call, const char* kind) {
    Strings settings;
    for (const auto& [key, value] : call.change.resources) settings.push_back(fmt::format("{} = {}", key, value));
    if (call.change.lock) settings.emplace_back("locked");
    if (!call.change.reason.empty()) settings.push_back(reason_given(call));
    return {call.caller.user, kind, join(settings, ", ").substr(0, 1000)};
}

bool wait_again(Call call, Jobs before, Job after, const char* event) {
    after = waiting(call.table, std::move(after), *call.table.batch(before.batch));
    if (after.approval && !after.on_hold) warn(call, {"held for approval: " + after.approval->rule});
    call.table.update(before, after, note_on(call, event));
    return true;
}

std::optional<HoldNote> hold_note_for(Call call, Jobs jobs) {
    HoldNote note = jobs.hold_note.value_or(HoldNote{});
    note = {call.caller.user, call.change.reason.empty() ? note.reason : reason_given(call),
            note.is_locked || call.change.lock};
    return note == HoldNote{call.table.batch(jobs.batch)->request.user} ? std::nullopt : std::optional(note);
}

// A job that is held already can still be given a lock or a reason, but its owner does not replace an admin's word.
bool needs_hold(Call call, Jobs jobs) {
    if (jobs.state == JobState::running ||
        (jobs.hold_note && jobs.hold_note->by != call.caller.user && !call.caller.admin))
        return false;
    return !jobs.on_hold ||
           ((call.change.lock || !call.change.reason.empty()) && hold_note_for(call, jobs) != jobs.hold_note);
}

bool spare_locked(Call call, Jobs jobs) {
    if (!jobs.is_locked() || call.caller.admin) return false;
    call.notes.spared[jobs.hold_note.value().by + " has locked its hold, so only an admin may release it"].push_back(
        jobs.ids);
    return true;
}

template <bool OnHold>
bool set_hold(Call call, Jobs before) {
    Job after = before;
    after.on_hold = OnHold;
    after.hold_note = OnHold ? hold_note_for(call, before) : std::nullopt;
    after.is_held_for_failures = false;
    return wait_again(call, before, std::move(after), OnHold ? "held" : "released");
}

void check_requeue(Call call, Jobs job) {
    if (call.table.batch(job.batch)->request.needs_its_client())
        fail(Fault::refused, "job {} has --pty or --input, so it cannot start again", job.id());
}

bool requeue(Call call, Jobs before) {
    Job after = before;
    after.requeue_requested = true;
    stop_attempt(call.table, before, std::move(after), StopCause::requeue, {call.caller.user, "requeuing"});
    return true;
}

void check_backlog(Call call, Jobs before) {
    const auto batch = call.table.batch(before.batch);
    const std::string& owner = batch->request.user;
    Job after = before;
    if (!call.change.resources.empty()) after.request = edited_request(call, before);
    Backlog& trial = call.notes.trial_backlogs.try_emplace(owner, call.table.backlog_of(owner)).first->second;
    if (!call.table.live_batches().contains(batch->id()) &&
        std::exchange(call.notes.last_reopened, batch->id()) != batch->id()) {
        trial.require_room_for(*batch);
        trial.count(*batch, 1);
    }
    if (!before.end) trial.count(before, *batch, -1);
    trial.require_room_for(after, *batch);
    trial.count(after, *batch, 1);
}

void check_edit(Call call, Jobs jobs) {
    if (jobs.state != JobState::running) return check_backlog(call, jobs);
    const Request request = edited_request(call, jobs);
    check_time_limit(call.table, jobs, request, false);
    if (const auto downtime = call.caller.admin ? std::nullopt : downtime_in_the_way(call.table, jobs, request))
        fail(Fault::forbidden, "{}; only an admin may allow that", *downtime);
}

void check_batch_edits(Call call, const IdRanges& page) {
    const bool edits_batches = call.change.name || call.change.max_running;
    if (call.change.resources.empty() && !edits_batches)
        fail(Fault::usage, "nothing to change; give a flag such as --priority, --time or --gpus");
    call.table.each_batch(edits_batches ? page : IdRanges(), [&](const Batch& batch, IdRange ids) {
        require_right_to_change(call, Verb::Right::owner_or_admin, ids.first, batch);
        check_batch_edit(batch, call.notes.named.within(batch.ids), call.change);
    });
}

bool set_time_limit(Call call, Jobs job, const char* event) {
    warn(call, change_time_limit(call.table, job, edited_request(call, job), note_on(call, event)));
    return true;
}

bool edit(Call call, Jobs before) {
    if (before.state == JobState::running) return set_time_limit(call, before, "edited");
    Job after = before;
    after.request = edited_request(call, before);
    after.approved = false;
    return wait_again(call, before, steered_away(call.table, after, *call.table.batch(before.batch)), "edited");
}

void note_edits(Call call, const IdRanges& /*page*/, IdRanges& changed) {
    call.table.each_batch(call.change.resources.empty() ? IdRanges() : changed, [&](const Batch& batch, IdRange) {
        if (batch.ids.size() > 1 && !batch.has_edited_jobs)
            call.table.amend(batch.id(), [](Batch& amended) { amended.has_edited_jobs = true; });
    });
}

void edit_batches(Call call, const IdRanges& page, IdRanges& changed) {
    note_edits(call, page, changed);
    if (!call.change.name && !call.change.max_running) return;
    if (!call.change.resources.empty() && count_ids(changed) < count_ids(page))
        warn(call, {"a job that runs or has ended keeps its request, except for the --time of a running one"});
    call.table.each_batch(page, [&](const Batch& batch, IdRange ids) {
        if (ids.last < batch.ids.last && call.table.store().jobs({ids.last + 1, batch.ids.last}, 1).size() == 1) return;
        changed.push_back(batch.ids);
        warn(call, edit_batch(call.table, call.caller, batch.id(), call.change));
    });
}

void check_new_code(Call call, Jobs jobs, const Batch& batch) {
    constexpr size_t most_editions = 1000;
    if (batch.request.user != call.caller.user)
        fail(Fault::forbidden, "job {} belongs to {}; only its owner gives it new code", jobs.id(), batch.request.user);
    if (batch.snapshot && !edition_for(batch, call.change.code.value()))
        fail(Fault::usage, "--snapshot: job {} is from another checkout than {}; retry it by itself", jobs.id(),
             call.change.code->snapshot.top.bytes);
    if (batch.later_editions.size() == most_editions)
        fail(Fault::too_large, "its batch is at the limit of {} snapshots; use `berth rerun --snapshot`",
             most_editions);
}

// A pruned job is meant only if it is asked for by itself.
bool needs_retry(Call call, Jobs jobs) {
    return !jobs.end.value().is_no_failure || call.notes.names_one_job;
}

void check_retry(Call call, Jobs jobs) {
    const auto batch = call.table.batch(jobs.batch);
    if (batch->request.needs_terminal)
        fail(Fault::refused, "job {} had a terminal (--pty) that is gone; run it again", jobs.id());
    if (batch->request.needs_input)
        fail(Fault::refused, "job {} had its input (--input) from a command that is gone; run it again", jobs.id());
    call.table.require_parents(*batch, jobs.ids);
    for (JobId id = jobs.id(); batch->origins && !find_resumption(call.table, jobs).from && id <= jobs.ids.last; ++id) {
        if (const JobId origin = batch->origin_of(id).value(); !call.table.find(origin))
            fail(Fault::refused, "job {} was to resume from job {}, which has been removed", id, origin);
    }
    if (batch->needs && !call.table.find(*batch->needs))
        fail(Fault::refused, "the service of job {}, job {}, has been removed", jobs.id(), *batch->needs);
    if (const auto end =
            jobs.state == JobState::succeeded ? end_by_failed_dependency(call.table, *batch, jobs.id()) : std::nullopt)
        fail(Fault::refused, "job {} has succeeded, and a retry would only cancel it: {}", jobs.id(), end->detail);
    if (call.change.code) check_new_code(call, jobs, *batch);
    check_backlog(call, jobs);
}

bool retry(Call call, Jobs before) {
    JobTable& table = call.table;
    if (before.state == JobState::succeeded) {
        warn(call,
             {fmt::format("job {0} had succeeded, and finds its checkpoint directory as it left it; a program that "
                          "resumes from there may do nothing, and overwrite it. `berth rerun {0}` starts afresh",
                          before.id())});
    }
    if (auto warning = warning_on_removed_parents(table, *table.batch(before.batch), before.ids))
        warn(call, {*warning});
    forgive_refusals(table, before.batch, [](const Refusal&) { return true; });
    Job job = afresh(before);
    // Otherwise a cancel and a retry would undo a lock.
    job.on_hold = job.is_locked();
    if (job.on_hold)
        warn(call, {fmt::format("it is held again, since {} has locked its hold", job.hold_note.value().by)});
    if (!job.on_hold) job.hold_note.reset();
    job.is_exempt_from_pruning = job.is_exempt_from_pruning || before.end.value().reason == EndReason::pruned;
    if (const auto batch = table.batch(before.batch); call.change.code && batch->snapshot)
        job.edition = table.add_edition(batch->id(), edition_for(*batch, *call.change.code).value());
    // The old code may have measured wrongly, which is often why there is new code.
    if (job.edition != before.edition) table.store().forget_extremes(job.ids);
    if (!call.change.resources.empty()) job.request = edited_request(call, before);
    requeue_from_scratch(table, before, std::move(job), note_on(call, "retried"));
    const Job after = table.get(before.id());
    if (after.end)
        warn(call,
             {"cancelled again: " + after.end->detail + (after.end->first_failure ? "; retry that one too" : "")});
    if (after.approval) warn(call, {"held for approval: " + after.approval->rule});
    return true;
}

void see_to_dependants(Call call, IdRanges& changed) {
    const bool retries_them = call.change.dependants;
    const IdRanges causes = retries_them && call.change.ids != "mine" ? parse_ids(call.change.ids) : changed;
    if (causes.empty()) return;
    // A mere hint is not worth reading a million later jobs.
    constexpr int64_t ids_worth_a_hint = 5000;
    const JobId up_to = retries_them ? call.table.last_id() : causes.front().first + ids_worth_a_hint;
    const api::JobChange as_they_were{.code = call.change.code};
    const VerbCall unedited{call.table, call.caller, as_they_were, call.notes};
    IdRanges left;
    each_cancelled_dependant(call.table, causes, up_to, [&](Jobs jobs) {
        if (!call.caller.admin && call.table.batch(jobs.batch)->request.user != call.caller.user) return;
        if (!needs_retry(call, jobs)) return;
        if (!retries_them) return left.push_back(jobs.ids);
        try {
            check_retry(unedited, jobs);
        } catch (const Error& error) {
            if (error.fault() == Fault::storage) throw;
            const std::string which = error.fault() == Fault::too_large ? name_jobs({jobs.ids}) + ": " : "";
            return warn(call, {"left alone: " + which + error.what()});
        }
        changed.push_back(jobs.ids);
        retry(unedited, jobs);
    });
    if (!left.empty())
        warn(call, {fmt::format("its failure had cancelled {}; --dependants queues that again too",
                                name_jobs(normalised(std::move(left))))});
}

void check_approval(Call call, Jobs jobs) {
    if (call.table.batch(jobs.batch)->request.user == call.caller.user && call.table.config().policy.shared)
        fail(Fault::forbidden, "job {} is your own; another admin has to approve it", jobs.id());
    if (jobs.state == JobState::running) check_time_limit(call.table, jobs, edited_request(call, jobs), true);
}

void check_approval_flags(Call call, const IdRanges& /*page*/) {
    if (!call.change.resources.empty() && !changes_only_the_time(call))
        fail(Fault::usage, "approve takes only --time, for a job that runs");
}

bool approve(Call call, Jobs before) {
    if (before.state == JobState::running) return set_time_limit(call, before, "approved");
    Job after = before;
    after.approved = true;
    return wait_again(call, before, std::move(after), "approved");
}

bool reject(Call call, Jobs before) {
    const std::string reason = reason_given(call);
    const std::string detail = "rejected by " + call.caller.user + (reason.empty() ? "" : ": " + reason);
    Job after = ended(before, {EndReason::rejected, call.table.now(), detail});
    after.rejection = detail;
    call.table.update(before, after, {call.caller.user, "rejected", reason});
    return true;
}

// A batch's record is written again with each removal, so its runs go together.
void remove_gathered(Call call) {
    if (call.notes.to_remove.empty()) return;
    const std::string owner = call.table.batch(call.notes.to_remove.front().batch)->request.user;
    if (call.notes.owners_of_removed.empty()) forget_old_use(call.table);
    if (call.notes.owners_of_removed.insert(owner).second) keep_last_through_removal(call.table, owner);
    remember_use(call.table, call.notes.to_remove);
    call.table.remove(std::exchange(call.notes.to_remove, {}));
}

bool spare_from_removal(Call call, Jobs jobs) {
    const auto spare = [&](const char* reason) { return call.notes.spared[reason].push_back(jobs.ids), true; };
    if (!jobs.end) return spare("it has not ended; `berth cancel` ends it");
    if (jobs.exempt_from_retention) return spare("it is kept; `berth keep --off` takes that back");
    if (call.table.has_files_in_use(jobs.ids))
        return spare("an unfinished job still needs its {parent_dir} or its other files");
    return false;
}

bool gather_for_removal(Call call, Jobs jobs) {
    if (!call.notes.to_remove.empty() && call.notes.to_remove.back().batch != jobs.batch) remove_gathered(call);
    call.notes.to_remove.push_back(jobs);
    return true;
}

void record_events(Call call, const char* kind, const IdRanges& changed) {
    for (const IdRange ids : normalised(changed)) call.table.record_event({call.caller.user, kind}, ids);
}

void finish_removals(Call call, const IdRanges& /*page*/, IdRanges& changed) {
    remove_gathered(call);
    record_events(call, "removed", changed);
}

Strings describe_spared(Call call) {
    Strings warnings;
    for (auto& [reason, ids] : call.notes.spared)
        warnings.push_back(fmt::format("left {}: {}", name_jobs(normalised(std::move(ids))), reason));
    return warnings;
}

void tell_of_locks(Call call, IdRanges& released) {
    const Strings warnings = describe_spared(call);
    if (released.empty() && !warnings.empty()) fail(Fault::forbidden, "{}", join(warnings, "; "));
    warn(call, warnings);
}

void foretell_dependants(Call call, IdRanges& cancelled) {
    const IdRanges others = call.change.dry_run ? doomed_with(call.table, cancelled) : IdRanges();
    if (!others.empty()) warn(call, {fmt::format("that also cancels what depends on it: {}", name_jobs(others))});
}

void tell_of_spared(Call call, IdRanges& removed) {
    const Strings warnings = describe_spared(call);
    if (removed.empty() && !call.change.older)
        fail(Fault::nothing_to_change, "nothing to remove; {}", join(warnings, "; "));
    warn(call, warnings);
}

template <bool IsKept>
Verb keeping(api::JobAction action) {
    const auto apply = [](Call call, Jobs jobs) {
        if (jobs.exempt_from_retention != IsKept) call.table.set_kept(jobs, IsKept);
        return true;
    };
    const auto record = [](Call call, const IdRanges&, IdRanges& changed) {
        record_events(call, IsKept ? "kept" : "no_longer_kept", changed);
    };
    return {.action = action,
            .scope = Verb::Scope::all,
            .right = Verb::Right::owner,
            .stops_work = true,
            .takes_guards = false,
            .apply = apply,
            .finish_page = record};
}

const char* hint_on_verdict(Jobs job) {
    return job.end ? "" : " and waits for no approval";
}

// clang-format off
const std::array verbs{
    Verb{.action = api::JobAction::cancel, .scope = Verb::Scope::unfinished_or_lost, .stops_work = true, .takes_dry_run = true,
         .applies = [](Call, Jobs job) { return !job.cancel_requested || describe_handover_trouble(job.attempts.back()); },
         .apply = [](Call call, Jobs jobs) { return cancel(call.table, call.caller, jobs, reason_given(call)), true; },
         .finish = foretell_dependants,
         .is_already_so = [](Jobs job) { return job.cancel_requested || job.state == JobState::cancelled; }},
    Verb{.action = api::JobAction::hold, .stops_work = true,
         .applies = needs_hold,
         .apply = set_hold<true>,
         .is_already_so = [](Jobs job) { return job.on_hold && !job.end; }},
    Verb{.action = api::JobAction::release,
         .applies = [](Call, Jobs jobs) { return jobs.on_hold; },
         .spares = spare_locked, .apply = set_hold<false>, .finish = tell_of_locks,
         .is_already_so = [](Jobs job) { return !job.end && !job.approval; },
         .hint = [](Jobs job) { return job.approval ? " for approval, which `release` does not give" : ""; }},
    Verb{.action = api::JobAction::retry, .scope = Verb::Scope::unsuccessful, .takes_dry_run = true,
         .applies = needs_retry, .check = check_retry, .apply = retry, .finish_page = note_edits,
         .finish = [](Call call, IdRanges& changed) { if (!call.change.dry_run) see_to_dependants(call, changed); }},
    Verb{.action = api::JobAction::requeue,
         .applies = [](Call, Jobs job) { return job.state == JobState::running && !job.cancel_requested; },
         .check = check_requeue, .apply = requeue,
         .hint = [](Jobs job) { return job.end ? "; `berth retry` queues it again" : ""; }},
    Verb{.action = api::JobAction::edit, .takes_guards = false,
         .applies = [](Call call, Jobs jobs) {
             return !call.change.resources.empty() && (jobs.state != JobState::running || changes_only_the_time(call)); },
         .check = check_edit, .check_page = check_batch_edits, .apply = edit, .finish_page = edit_batches,
         .hint = [](Jobs job) {
             return job.end ? "; `berth retry` takes the same flags" : ", so only --time, --name and --max-running can change"; }},
    Verb{.action = api::JobAction::approve, .right = Verb::Right::admin,
         .applies = [](Call call, Jobs jobs) {
             return call.change.resources.empty() ? jobs.approval.has_value() : jobs.state == JobState::running; },
         .check = check_approval, .check_page = check_approval_flags, .apply = approve, .finish_page = note_edits,
         .hint = hint_on_verdict},
    Verb{.action = api::JobAction::reject, .right = Verb::Right::admin, .stops_work = true,
         .applies = [](Call, Jobs jobs) { return jobs.approval.has_value(); },
         .apply = reject, .hint = hint_on_verdict},
    Verb{.action = api::JobAction::rm, .scope = Verb::Scope::all, .stops_work = true, .takes_guards = false,
         .takes_dry_run = true,
         .applies = [](Call call, Jobs jobs) {
             return !call.change.older || (jobs.end && jobs.end->at <= call.table.now() - *call.change.older); },
         .spares = spare_from_removal, .apply = gather_for_removal, .finish_page = finish_removals, .finish = tell_of_spared},
    keeping<true>(api::JobAction::keep),
    keeping<false>(api::JobAction::unkeep)};
// clang-format on

}  // namespace

const Verb& verb_for(api::JobAction action) {
    const auto* verb = std::ranges::find(verbs, action, &Verb::action);
    ensure(verb != verbs.end(), "each action has a row in the table of verbs");
    return *verb;
}

void require_right_to_change(const VerbCall& call, Verb::Right right, JobId job, const Batch& batch) {
    if (batch.request.user == call.caller.user || (call.caller.admin && right != Verb::Right::owner)) return;
    fail(Fault::forbidden, "job {} belongs to {}; you can change only your own jobs", job, batch.request.user);
}

void cancel(JobTable& table, const Caller& caller, const Job& before, const std::string& reason) {
    Job job = before;
    if (!caller.user.empty() && (!reason.empty() || caller.user != table.batch(job.batch)->request.user))
        job.cancel_cause = "cancelled by " + caller.user + (reason.empty() ? "" : ": " + reason);
    if (before.state != JobState::running) {
        const char* detail =
            before.end ? "cancelled, in case a worker that was lost returns" : "cancelled while it waited";
        table.update(before, ended(job, {EndReason::user, table.now(), detail}), {caller.user, "cancelled", reason});
        return;
    }
    job.cancel_requested = true;
    stop_attempt(table, before, std::move(job), StopCause::cancel, {caller.user, "cancelling", reason});
}

}  // namespace berth::core
