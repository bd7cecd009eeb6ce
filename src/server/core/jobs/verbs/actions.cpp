#include "server/core/jobs/verbs/actions.h"

#include "server/core/jobs/waiting/dependencies.h"
#include "server/core/jobs/waiting/explanation.h"

namespace berth::core {
namespace {

constexpr int64_t rows_in_a_page = 128;

IdSet jobs_that_may_come_back(JobTable& table, const Caller& caller, JobId up_to) {
    IdSet found;
    for (const LaunchId launch : table.presumed_lost()) {
        const auto job = launch.job > up_to ? std::nullopt : table.find(launch.job);
        if (job && (caller.admin || table.batch(job->batch)->request.user == caller.user) && job->end &&
            job->end->reason == EndReason::lost && job->attempts.back().has_launch(launch.number))
            found.add(job->ids);
    }
    if (const IdRanges lost = found.within(IdRange::all()); !lost.empty())
        each_cancelled_dependant(table, lost, up_to, [&](const Job& jobs) { found.add(jobs.ids); });
    return found;
}

}  // namespace

Action::Action(JobTable& table, Caller caller, api::JobAction action, api::JobChange change)
    : verb_(verb_for(action)), caller_(std::move(caller)), change_(std::move(change)) {
    if (is_guarded() && !verb_.takes_guards)
        fail(Fault::usage, "{} takes neither `states` nor `seen_event`", code_of(action));
    if (change_.dry_run && !verb_.takes_dry_run) fail(Fault::usage, "{} does not take `dry_run`", code_of(action));
    if (change_.lock && action != api::JobAction::hold) fail(Fault::usage, "only hold takes `lock`");
    if (change_.code && action != api::JobAction::retry) fail(Fault::usage, "only retry takes `code`");
    if (change_.lock) require_admin(caller_, "lock a hold");
    // Removing all that one has must be asked for by ids.
    ids_ = is_for_own() && verb_.scope != Verb::Scope::all ? IdRanges{IdRange::all()} : parse_ids(change_.ids);
    if (verb_.right == Verb::Right::admin) require_admin(caller_, "approve or reject jobs");
    if (!verb_.stops_work) table.require_room_on_disk();
    if (verb_.scope == Verb::Scope::unfinished_or_lost)
        may_come_back_ = jobs_that_may_come_back(table, caller_, std::min(ids_.back().last, table.last_id()));
    if (is_for_own() && verb_.scope != Verb::Scope::unsuccessful) {
        ids_ = table.unfinished_of(caller_.user);
        std::ranges::copy(may_come_back_.within(IdRange::all()), std::back_inserter(ids_));
        ids_ = normalised(std::move(ids_));
    }
    for (const IdRange ids : ids_) notes_.named.add(ids);
    notes_.names_one_job = count_ids(ids_) == 1;
}

std::optional<api::Changed> Action::step(JobTable& table) {
    const VerbCall call{table, caller_, change_, notes_};
    if (change_.seen_event) leave_out_changed_jobs(table);
    if (next_range_ < ids_.size()) check_next_page(call);
    has_several_pages_ = has_several_pages_ || next_range_ < ids_.size();
    if (next_range_ < ids_.size()) return std::nullopt;
    if (!pages_.empty()) {
        change_page(call, verb_.stops_work ? pages_.back() : pages_.front());
        verb_.stops_work ? pages_.pop_back() : pages_.pop_front();
    }
    if (change_.seen_event) change_.seen_event = table.store().last_event();
    pause_of_starts_ =
        pages_.empty() || verb_.scope == Verb::Scope::all || change_.dry_run ? nullptr : table.pause_starts();
    return pages_.empty() ? std::optional(finish(call)) : std::nullopt;
}

void Action::leave_out_changed_jobs(const JobTable& table) {
    constexpr int64_t most_events = 200'000;
    const int64_t seen = std::exchange(change_.seen_event, table.store().last_event()).value();
    if (table.store().last_event() - seen > most_events)
        fail(Fault::refused, "too much has happened since you looked; look again");
    const IdRange open = has_several_pages_ && next_range_ == ids_.size()
                             ? IdRange{pages_.front().first, pages_.back().last}
                             : IdRange{1, last_possible_id};
    IdRanges changed;
    for (const Event& event : table.store().events_after(seen, most_events, open)) {
        for (const IdRange ids : notes_.named.within(open.within({event.first_id.value(), event.last_id.value()})))
            notes_.named.remove(changed.emplace_back(ids));
    }
    if (!changed.empty())
        notes_.warnings.insert(
            fmt::format("left alone, since it has changed after you looked: {}", name_jobs(normalised(changed))));
}

void Action::check_next_page(const VerbCall& call) {
    IdRange span{std::max(checked_up_to_ + 1, ids_[next_range_].first), last_possible_id};
    span.last = std::min(call.table.store().last_id_of_rows(span.first, rows_in_a_page),
                         ids_[std::min(next_range_ + rows_in_a_page, ids_.size()) - 1].last);
    for (; next_range_ < ids_.size() && ids_[next_range_].first <= span.last; ++next_range_) {
        if (!is_for_own() && ids_[next_range_].first > checked_up_to_) call.table.require_known({ids_[next_range_]});
        if (ids_[next_range_].last > span.last) break;
    }
    const IdRanges page = notes_.named.within(span);
    verb_.check_page(call, page);
    each_candidate(call, page, [&](const Job& jobs) { check(call, jobs); });
    checked_up_to_ = pages_.emplace_back(span).last;
}

void Action::check(const VerbCall& call, const Job& jobs) const {
    require_right_to_change(call, verb_.right, jobs.id(), *call.table.batch(jobs.batch));
    verb_.check(call, jobs);
}

void Action::change_page(const VerbCall& call, IdRange span) {
    const IdRanges page = notes_.named.within(span);
    IdRanges changed;
    each_candidate(call, page, [&](const Job& jobs) {
        notes_.trial_backlogs.clear();
        try {
            if (has_several_pages_) check(call, jobs);
        } catch (const Error& error) {
            if (error.fault() == Fault::storage) throw;
            return void(notes_.warnings.insert(fmt::format("left alone: {}", error.what())));
        }
        if (!verb_.spares(call, jobs) && (change_.dry_run || verb_.apply(call, jobs))) changed.push_back(jobs.ids);
    });
    if (verb_.finish_page != nullptr && !change_.dry_run) verb_.finish_page(call, page, changed);
    std::ranges::copy(normalised(std::move(changed)), std::back_inserter(changed_));
}

void Action::each_candidate(const VerbCall& call, const IdRanges& page,
                            const std::function<void(const Job&)>& visit) const {
    const JobTable& table = call.table;
    const auto if_it_applies = [&](const Job& jobs) {
        if ((change_.states.empty() || contains(change_.states, jobs.state)) && verb_.applies(call, jobs) &&
            (!is_for_own() || table.batch(jobs.batch)->request.user == caller_.user))
            visit(jobs);
    };
    std::vector unsuccessful{JobState::failed, JobState::cancelled};
    for (const IdRange ids : page) {
        for (const IdRange ended : may_come_back_.within(ids)) table.each_run(ended, unsuccessful, if_it_applies);
        if (verb_.scope == Verb::Scope::all) {
            table.each_run(ids, {}, if_it_applies);
        } else if (verb_.scope == Verb::Scope::unsuccessful) {
            // One that has succeeded counts only when it is asked for by itself.
            if (notes_.names_one_job && !change_.dependants) unsuccessful.push_back(JobState::succeeded);
            table.each_run(ids, unsuccessful, if_it_applies);
        } else {
            table.each_unfinished_run(ids, if_it_applies);
        }
    }
}

api::Changed Action::finish(const VerbCall& call) {
    changed_ = normalised(std::move(changed_));
    if (verb_.finish != nullptr) verb_.finish(call, changed_);
    changed_ = normalised(std::move(changed_));
    const JobId first = !changed_.empty() ? changed_.front().first : ids_.empty() ? 0 : ids_.front().first;
    for (const Job& job : call.table.store().jobs({first, last_possible_id}, verb_.scope == Verb::Scope::all ? 0 : 1)) {
        if (!changed_.empty() && !verb_.stops_work && !job.end && job.state != JobState::running) {
            if (const auto why = explain_if_unschedulable(call.table, job, *call.table.batch(job.batch)))
                notes_.warnings.insert("unschedulable: " + why->summary);
        }
        if (!changed_.empty() || is_for_own() || is_guarded()) break;
        const std::string state = job.end                ? fmt::format("has already ended ({})", code_of(job.state))
                                  : job.cancel_requested ? "is already being cancelled"
                                                         : "is " + code_of(job.state);
        const std::string text =
            fmt::format("nothing to {}: job {} {}{}", code_of(verb_.action), job.id(), state, verb_.hint(job));
        if (!verb_.is_already_so(job)) throw Error(Fault::nothing_to_change, text);
        notes_.warnings.insert(text);
    }
    if (changed_.empty() && is_for_own() && !is_guarded()) {
        const bool has_others = caller_.admin && call.table.config().policy.shared;
        notes_.warnings.insert(fmt::format("you have no job of your own to {}{}", code_of(verb_.action),
                                           has_others ? "; --user NAME chooses another user's" : ""));
    }
    return {count_ids(changed_), format_ids(changed_), {notes_.warnings.begin(), notes_.warnings.end()}};
}

std::vector<LaunchId> launches_to_cancel(const JobTable& table, const Caller& caller, const std::string& ids) {
    IdSet named;
    for (const IdRange range : ids == "mine" ? IdRanges{IdRange::all()} : parse_ids(ids)) named.add(range);
    std::vector<LaunchId> launches;
    for (const auto& [id, node] : table.scheduler().fleet().nodes()) {
        for (const sched::RunningAttempt& attempt : node.attempts) {
            const bool is_allowed = attempt.user == caller.user || (caller.admin && ids != "mine");
            if (is_allowed && named.overlaps(IdRange::only(attempt.launch.job))) launches.push_back(attempt.launch);
        }
    }
    return launches;
}

void cancel_running_jobs(JobTable& table, const Caller& caller) {
    for (const LaunchId launch : launches_to_cancel(table, caller, format_ids({IdRange::all()}))) {
        const auto job = table.find(launch.job);
        if (job && job->state == JobState::running && !job->cancel_requested) cancel(table, caller, *job);
    }
}

void cancel_for_lack_of_client(JobTable& table, const Job& job) {
    if (job.cancel_requested) return;
    Job abandoned = job;
    abandoned.cancel_cause = "the `berth run` that it had its input or its terminal from has gone";
    cancel(table, {}, abandoned);
}

}  // namespace berth::core
