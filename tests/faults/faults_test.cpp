// A user works in a world full of faults, and the promises are checked after every step.
// FAULT_SEEDS=FIRST-LAST chooses the seeds, and a seed replays its failure exactly.
#include <gtest/gtest.h>

#include "base/log.h"
#include "os/environment.h"
#include "sched/turns.h"
#include "server/core/jobs/submit/rerun.h"
#include "server/core/jobs/submit/submission.h"
#include "server/core/jobs/verbs/actions.h"
#include "server/core/jobs/waiting/explanation.h"
#include "world.h"

namespace berth::testing {
namespace {

using ::testing::Test;

core::Caller user() {
    return {"user", true};
}

// How a launch really ended, on a worker that has since had the server's receipt for it.
struct RealOutcome {
    Outcome outcome;
    Duration longest_silence{};
};

class Trial {
public:
    explicit Trial(uint64_t seed) : chance_(seed), world_(chance_), has_services_(seed % 3 == 0) {}

    // With a trickle, small jobs go on arriving after the faults, until all earlier jobs have ended.
    void run(bool has_trickle) {
        has_trickle_ = has_trickle;
        // Some seeds are calm enough for a pool to settle, and some idle enough for it to shrink.
        const int steps_per_fault = 10 << chance_.below(3);
        const int steps_per_action = 10 << chance_.below(3);
        for (int step = 0; step < 800 && !Test::HasFailure(); ++step) {
            if (chance_.one_in(steps_per_fault)) {
                world_.cause_a_fault();
            } else if (chance_.one_in(steps_per_action)) {
                act();
            } else {
                world_.make_progress();
            }
            check();
        }
        world_.mend_faults();
        world_.core().commit();
        submit_one_that_must_be_taken();
        held_.clear();
        const IdRange earlier{1, state().jobs.last_id()};
        for (int step = 0; step < 200'000 && !is_at_rest() && !Test::HasFailure(); ++step) {
            if (step % 500 == 0) let_everything_go();
            if (has_trickle && state().jobs.unfinished().overlaps(earlier)) keep_small_jobs_waiting(earlier.last);
            world_.make_progress();
            check();
        }
        check_the_end();
        if (Test::HasFailure()) print_events();
    }

private:
    const core::State& state() { return world_.core().state(); }

    void keep_small_jobs_waiting(JobId after) {
        if (count_ids(state().jobs.unfinished().within({after + 1, last_possible_id})) > 8) return;
        api::Submission submission{{{.command = {{"small"}}, .cwd = {"/"}}}};
        submission.resources = {{"gpus", "1"}, {"time", "1s"}};
        world_.core().transact([&](core::State& state) { core::submit(state.jobs, user(), submission); });
    }

    void plan_downtime() {
        const api::WorkerChange change{.at = fmt::format("+{}s", chance_.below(60)),
                                       .duration = (1 + chance_.below(30)) * 1s,
                                       .requeue = chance_.one_in(2)};
        const std::string name(1, static_cast<char>('a' + chance_.below(3)));
        const auto drain = [&](core::State& state) {
            // A transaction first lets time pass, and what starts then is not yet bound by this downtime.
            check_starts();
            state.roster.change(user(), name, api::WorkerAction::drain, change);
        };
        world_.core().transact(drain, [](const Error*) {});
    }

    // It looks at the attempts that have begun at this very moment, under the downtime and the quota that hold now.
    void check_starts() {
        const Time now = state().now();
        Share held = 0;
        bool has_taken_cards = false;
        for (const auto& [id, node] : state().scheduler().fleet().nodes()) {
            const auto& downtime = state().roster.at(node.spec.name).record.downtime;
            for (const sched::RunningAttempt& attempt : node.attempts) {
                held += attempt.stopping ? 0 : attempt.claim.total_share();
                if (attempt.stopping) continue;
                const Request& request = attempt.origin->shape.request;
                const bool is_new = started_.insert(attempt.launch).second && attempt.started_at == now;
                const JobId service = attempt.origin->shape.service;
                EXPECT_FALSE(is_new && service != 0 && state().jobs.get(service).state != JobState::running)
                    << "job " << attempt.launch.job << " starts without its service";
                has_taken_cards = has_taken_cards || (is_new && request.wants_cards());
                if (!downtime || now >= downtime->until) continue;
                const bool can_resume = request.preemptible || request.slices > 1;
                const Duration needed = request.grace + (can_resume ? 0s : request.time.value_or(1000h));
                EXPECT_FALSE(is_new && now + needed > downtime->from)
                    << "job " << attempt.launch.job << " starts too near a downtime";
                EXPECT_FALSE(now >= downtime->from && (can_resume || downtime->stops == Clearing::all_jobs) &&
                             attempt.ends_by.value_or(Time::max()) > downtime->from &&
                             !state().scheduler().needs_pass(now))
                    << "job " << attempt.launch.job << " runs on in a downtime";
            }
        }
        const auto& quotas = state().config().policy.quotas;
        if (!has_taken_cards || quotas.empty()) return;
        EXPECT_LE(held, quotas[now < quotas[1].until ? 1 : 0].max_gpus) << "a job has started over the quota";
    }

    void act() {
        if (chance_.one_in(10)) plan_downtime();
        if (acknowledged_.empty() || !chance_.one_in(3)) return submit();
        if (chance_.one_in(2) && cancel_a_job_that_may_come_back()) return;
        const JobId id = chance_.among(acknowledged_);
        if (chance_.one_in(4)) return remove(id);
        if (chance_.one_in(2) && resume_a_job()) return;
        cancelled_while_lost_.erase(id);
        if (!held_.contains(id))
            change(chance_.one_in(2) ? api::JobAction::cancel : api::JobAction::retry, std::to_string(id));
    }

    bool resume_a_job() {
        world_.core().commit();
        const auto origin = std::ranges::find_if(acknowledged_, [&](JobId id) {
            return state().jobs.get(id).state == JobState::succeeded && chance_.one_in(2);
        });
        if (origin == acknowledged_.end()) return false;
        const Job job = state().jobs.get(*origin);
        const api::RerunRequest request{.ids = std::to_string(job.id()), .resume = true};
        const JobId heir = state().jobs.last_id() + 1;
        world_.core().transact([&](core::State& state) { core::rerun(state.jobs, user(), request); },
                               [](const Error*) {});
        world_.core().commit();
        if (!state().jobs.find(heir)) return true;
        acknowledged_.push_back(heir);
        world_.disks.expect_resumption(heir, job);
        return true;
    }

    void remove(JobId id) {
        world_.core().commit();
        world_.core().transact([&](core::State& state) { act(state.jobs, api::JobAction::rm, std::to_string(id)); },
                               [](const Error*) {});
        world_.core().commit();
        if (state().jobs.find(id)) return;
        std::erase(acknowledged_, id);
        cancelled_while_lost_.erase(id);
        removed_.insert(id);
    }

    bool cancel_a_job_that_may_come_back() {
        world_.core().commit();
        const auto lost = std::ranges::find_if(acknowledged_, [&](JobId id) {
            const Job job = state().jobs.get(id);
            return job.end && job.end->reason == EndReason::lost && chance_.one_in(2);
        });
        if (lost == acknowledged_.end()) return false;
        const JobId id = *lost;
        change(api::JobAction::cancel, std::to_string(id));
        world_.core().commit();
        if (state().jobs.get(id).state == JobState::cancelled) cancelled_while_lost_.insert(id);
        return true;
    }

    void involve_in_services(api::Submission& submission) {
        if (chance_.one_in(3)) {
            submission.ready = "tcp";
            submission.linger = fmt::format("{}s", chance_.below(6));
        }
        if (state().jobs.services().empty() || chance_.one_in(submission.ready ? 2 : 4)) {
            const JobId last = state().jobs.last_id();
            const auto job = state().jobs.find(last);
            if (job && state().jobs.batch(job->batch)->service) submission.needs = std::to_string(last);
        } else if (!submission.ready || chance_.one_in(3)) {
            submission.needs = std::to_string(chance_.among(state().jobs.services()).first);
        }
    }

    // Only a person can end a service that has never had a client, or help a client that cannot fit beside its own.
    void cancel_what_needs_a_person() {
        IdRanges hopeless;
        state().jobs.each_unfinished_run(IdRange::all(), [&](const Job& jobs) {
            const auto batch = state().jobs.batch(jobs.batch);
            const Why why = core::explain_job(state().jobs, jobs);
            const bool is_misfit = why.verdict == Verdict::unschedulable && why.reason == Reason::service;
            if (is_misfit || (batch->service && !jobs.has_been_needed)) hopeless.push_back(jobs.ids);
        });
        if (!hopeless.empty()) change(api::JobAction::cancel, format_ids(normalised(hopeless)));
    }

    api::Submission any_submission() {
        const Strings shares{"0", "0.25", "0.5", "1", "2"};
        api::Submission submission{{{.command = {{"job"}}, .cwd = {"/"}}}};
        submission.count = 1 + chance_.below(3);
        submission.resources = {{"gpus", chance_.among(shares)},
                                {"priority", std::to_string(chance_.below(2))},
                                {"preemptible", chance_.one_in(3) ? "true" : "false"},
                                {"pool", chance_.one_in(5) ? "rented" : ""}};
        if (chance_.one_in(4)) submission.resources["nodes"] = chance_.one_in(4) ? "3" : "2";
        submission.retries = static_cast<int>(chance_.below(3));
        // Without a limit, a job may be overtaken for hours, which would take too long here.
        if (has_trickle_ || chance_.one_in(3)) submission.resources["time"] = fmt::format("{}s", 1 + chance_.below(8));
        if (chance_.one_in(4)) submission.notify = RawText{"tell"};
        submission.hold = chance_.one_in(8);
        if (!acknowledged_.empty() && chance_.one_in(4)) {
            const std::string earlier = std::to_string(acknowledged_.back());
            if (acknowledged_.back() % 5 == 0) {
                submission.after_failure = {earlier};
            } else {
                (acknowledged_.back() % 5 == 1 ? submission.after_start : submission.after) = earlier;
            }
        }
        if (chance_.one_in(6)) submission.begin = format_rfc3339(state().now() + chance_.below(40) * 1s);
        if (chance_.one_in(4)) submission.max_failures = 1;
        if (chance_.one_in(4)) submission.resources["slices"] = "2";
        if (chance_.one_in(4)) submission.on_fail = RawText{"call"};
        if (chance_.one_in(5)) {
            submission.count = 3 + chance_.below(2);
            submission.prune = "loss";
            submission.prune_after = 1;
        }
        if (chance_.one_in(4)) submission.image = "lab/train:latest";
        if (!acknowledged_.empty() && chance_.one_in(5)) {
            submission.count.reset();
            submission.after_each = fmt::format("{},{}", chance_.among(acknowledged_), chance_.among(acknowledged_));
        }
        if (has_services_ && !takes_only_plain_jobs_) involve_in_services(submission);
        return submission;
    }

    void submit() {
        api::Submission submission = any_submission();
        const auto reply = std::make_shared<api::Submitted>();
        Why forecast;
        std::optional<core::Acceptance> acceptance;
        const auto ask_and_submit = [&](core::State& state) {
            submission.dry_run = true;
            forecast = core::submit(state.jobs, user(), submission).dry_run.value().why;
            submission.dry_run = false;
            acceptance = core::submit(state.jobs, user(), submission);
        };
        world_.core().transact(
            ask_and_submit, [this, reply, hold = submission.hold, begin = submission.begin](const Error* error) {
                for (JobId id = reply->first_id.value_or(1); error == nullptr && id <= reply->last_id; ++id) {
                    acknowledged_.push_back(id);
                    if (hold) held_.insert(id);
                    if (!begin.empty()) begins_[id] = parse_rfc3339(begin);
                    if (reply->why.reason == Reason::approval) unapproved_.insert(id);
                }
            });
        if (!acceptance) return;
        *reply = core::answer_to(state().jobs, *acceptance);
        EXPECT_TRUE(forecast.verdict != Verdict::unschedulable || has_services_) << forecast.summary;
        EXPECT_EQ(forecast.verdict == Verdict::startable, reply->why.verdict == Verdict::running)
            << "--dry-run said " << forecast.summary << ", and then: " << reply->why.summary;
    }

    void submit_one_that_must_be_taken() {
        const size_t before = acknowledged_.size();
        takes_only_plain_jobs_ = true;
        submit();
        world_.core().commit();
        EXPECT_GT(acknowledged_.size(), before) << "the server takes no job although the faults have stopped";
    }

    void act(core::JobTable& table, api::JobAction verb, const std::string& ids) const {
        for (core::Action action(table, user(), verb, {ids}); !action.step(table);) continue;
    }

    // Every index must say what the store says.
    void check_whole_state() {
        const core::JobTable& table = state().jobs;
        IdRanges unfinished;
        std::set<LaunchId> running;
        for (const auto& [batch, tally] : table.live_batches()) {
            const IdRange ids = table.batch(batch)->ids;
            EXPECT_EQ(core::by_name(tally), table.store().tally(ids)) << "the tally of batch " << batch << " is wrong";
        }
        table.each_run(IdRange::all(), {JobState::held, JobState::queued, JobState::running}, [&](const Job& jobs) {
            unfinished.push_back(jobs.ids);
            EXPECT_TRUE(table.live_batches().contains(jobs.batch)) << "job " << jobs.id() << " is in no live batch";
            if (jobs.state != JobState::running) return;
            for (const AttemptPart& part : jobs.attempts.back().parts) {
                if (!part.outcome && !part.vacated) running.insert(jobs.launch_of(part));
            }
        });
        EXPECT_EQ(normalised(unfinished), table.unfinished().within(IdRange::all()));
        for (const auto& [id, node] : table.scheduler().fleet().nodes()) {
            for (const sched::RunningAttempt& attempt : node.attempts) running.erase(attempt.launch);
        }
        EXPECT_TRUE(running.empty()) << "the scheduler does not know of job " << running.begin()->job;
    }

    void change(api::JobAction action, const std::string& ids) {
        world_.core().transact([&](core::State& state) { act(state.jobs, action, ids); }, [](const Error*) {});
    }

    void let_everything_go() {
        change(api::JobAction::release, "mine");
        cancel_what_needs_a_person();
        if (!state().pools.all().at("rented").record.paused) return;
        world_.core().transact([](core::State& state) { state.pools.resume(user(), "rented"); });
    }

    void check() {
        latest_time_ = std::max(latest_time_, state().now());
        for (Site& site : world_.sites) check_site(site);
        check_starts();
        if (checked_changes_ != state().store().count_of_changes()) check_whole_state();
        checked_changes_ = state().store().count_of_changes();
        EXPECT_FALSE(world_.cluster.submitted_twice) << "a worker was rented twice";
        EXPECT_LE(world_.cluster.in_use(), 3) << "the pool is over max_workers";
        if (!acknowledged_.empty()) {
            EXPECT_LE(acknowledged_.back(), state().jobs.last_id()) << "an acknowledged job is missing";
        }
        for (const JobId id : cancelled_while_lost_)
            EXPECT_EQ(state().jobs.get(id).state, JobState::cancelled) << "job " << id << " is back after its cancel";
        const IdRanges open = state().jobs.unfinished().within(IdRange::all());
        if (open.empty()) return;
        const IdRange ids = chance_.among(open);
        const Job job = state().jobs.get(ids.first + chance_.below(ids.size()));
        const Why why = core::explain_job(state().jobs, job);
        EXPECT_NE(why.verdict, Verdict::startable) << "job " << job.id() << " could start: " << why.summary;
        check_reason(job, why);
    }

    void check_reason(const Job& job, const Why& why) {
        const auto batch = state().jobs.batch(job.batch);
        if (why.reason == Reason::begin) {
            EXPECT_TRUE(job.attempts.empty() && why.expected_start == job.not_before)
                << "job " << job.id() << " waits for no --begin";
        }
        if (why.reason == Reason::max_failures) {
            EXPECT_GT(batch->max_failures, 0) << "job " << job.id() << " is held without --max-failures";
        }
        if (job.state == JobState::running && batch->first_parent) {
            EXPECT_TRUE(succeeded_.contains(batch->parents_of(job.ids).first))
                << "job " << job.id() << " runs before its parent has succeeded";
        }
    }

    void check_site(Site& site) {
        FakeMachine& machine = site.machine;
        for (const LaunchId launch : std::exchange(machine.launches, {})) {
            site.has_had_a_job = true;
            EXPECT_TRUE(launched_.insert(launch).second) << "job " << launch.job << " was launched twice";
            EXPECT_FALSE(held_.contains(launch.job) || unapproved_.contains(launch.job)) << "a held job ran";
            EXPECT_GE(latest_time_, begins_[launch.job]) << "job " << launch.job << " ran before its --begin";
        }
        succeeded_.merge(machine.successes);
        for (auto& [batch, digests] : std::exchange(machine.digests, {})) {
            digests_[batch].merge(digests);
            EXPECT_EQ(digests_[batch].size(), 1) << "the jobs of batch " << batch << " run different images";
        }
        std::map<int, Share> claimed;
        for (const auto& [id, process] : machine.processes) {
            for (const CardClaim& card : process.outcome ? std::vector<CardClaim>() : process.claim.cards) {
                EXPECT_LE(claimed[card.index] += card.share, whole_card) << "a card is over-claimed";
            }
        }
        for (const auto& [id, process] : std::exchange(machine.forgotten, {})) {
            if (removed_.contains(id.job) || !has_run(process.outcome.value())) continue;
            EXPECT_EQ(world_.stored_logs[id], process.log) << "the log of job " << id.job << " is not whole";
            if (process.outcome->ending == Ending::exited)
                real_outcomes_[id] = {*process.outcome, site.longest_silence};
        }
        check_only_a_bad_card_is_set_aside(site);
        if (site.allocation) check_was_not_cancelled_in_use(site);
        if (world_.has_heard_everything(site)) check_no_part_runs_alone(site);
    }

    // Jobs fail on every card, but only a worker's first one ever breaks.
    void check_only_a_bad_card_is_set_aside(const Site& site) {
        const sched::Node* node = state().scheduler().fleet().find(site.spec.name);
        if (node == nullptr) return;
        for (const auto& [uuid, suspicion] : node->suspicions)
            EXPECT_TRUE(suspicion.health == CardHealth::doubted || uuid == site.spec.cards[0].uuid)
                << uuid << " is sound";
    }

    // Demand is never a reason. The only one is that the server could not hear it. An allocation of several workers is
    // also ended once this one has no more to do: it is leaving, or has waited in vain for another to join.
    void check_was_not_cancelled_in_use(const Site& site) {
        const FakeCluster& cluster = world_.cluster;
        if (!cluster.cancelled_while_running.contains(cluster.allocations.at(*site.allocation).id)) return;
        const bool has_no_more_to_do = site.was_dismissed || site.time_left <= 0s || !site.has_had_a_job;
        if (cluster.numbers_with(*site.allocation).size() > 1 && has_no_more_to_do) return;
        EXPECT_GT(site.longest_silence, state().config().server.worker_timeout)
            << "a running pool worker was cancelled";
    }

    // What runs there, and has not been told to stop, is part of an attempt that is whole.
    void check_no_part_runs_alone(const Site& site) {
        for (const auto& [id, process] : site.machine.processes) {
            if (process.outcome || process.stop) continue;
            const auto job = state().jobs.running(id, site.spec.name);
            ASSERT_TRUE(job) << "job " << id.job << " has moved on, and a part of it runs undisturbed";
            const Attempt& attempt = job->attempts.back();
            EXPECT_EQ(attempt.size(), request_of(*job, *state().jobs.batch(job->batch)).node_count());
            for (const AttemptPart& part : attempt.parts) {
                EXPECT_TRUE(part.outcome ? has_succeeded(*part.outcome) : !part.stopping)
                    << "a part of job " << id.job << " runs on, although another has failed or is being stopped";
            }
        }
    }

    bool is_at_rest() {
        return !state().jobs.unfinished().overlaps(IdRange::all()) && world_.cluster.in_use() == 0 &&
               world_.has_tidied_up() &&
               std::ranges::all_of(world_.sites, [](const Site& site) { return site.machine.processes.empty(); });
    }

    void check_the_end() {
        if (Test::HasFailure()) return;
        state().jobs.each_unfinished_run(IdRange::all(), [&](const Job& jobs) {
            ADD_FAILURE() << "job " << jobs.id() << " never ends: " << core::explain_job(state().jobs, jobs).summary;
        });
        ASSERT_TRUE(is_at_rest()) << "a launch or an allocation is left";
        for (const JobId id : acknowledged_) {
            const auto job = state().jobs.find(id);
            ASSERT_TRUE(job) << "job " << id << " is missing";
            EXPECT_TRUE(succeeded_.contains(id) || job->state != JobState::succeeded)
                << "job " << id << " has a result that it never gave";
            if (job->state == JobState::succeeded) {
                world_.disks.check_has_files(state().jobs, *job);
                for (const AttemptPart& part : job->attempts.back().parts)
                    EXPECT_EQ(part.outcome.value().exit_code, 0)
                        << "job " << id << " has succeeded without one of its parts";
            }
            const auto batch = state().jobs.batch(job->batch);
            EXPECT_FALSE(batch->service && job->state == JobState::succeeded) << "service " << id << " has succeeded";
            if (job->end.value().reason == EndReason::pruned) {
                EXPECT_TRUE(batch->prune && id != batch->id()) << "job " << id << " is the best, and was pruned";
                EXPECT_FALSE(state().store().first_failure(job->ids)) << "pruned job " << id << " counts as a failure";
            }
            if (!batch->notify.bytes.empty()) {
                EXPECT_LE(world_.callbacks_of(batch->submission_ids(), "--notify", "start"), 1);
                EXPECT_GE(world_.callbacks_of(batch->submission_ids(), "--notify", "start"),
                          succeeded_.contains(id) && job->state == JobState::succeeded ? 1 : 0);
            }
            if (job->state == JobState::failed && !batch->on_fail.bytes.empty()) {
                const int64_t due = world_.callbacks_of(batch->submission_ids(), "--on-fail", "fail");
                EXPECT_TRUE(due >= 1 && due <= 1 + batch->callback_round)
                    << "job " << id << " has failed, and --on-fail is due " << due << " times";
            }
        }
        for (const JobId id : removed_) world_.disks.check_has_none(id);
        for (const auto& [launch, real] : real_outcomes_) {
            if (!removed_.contains(launch.job)) check_recorded(launch, real);
        }
    }

    // The one exception is a worker that was given up for lost, and came back after its job had moved on.
    void check_recorded(LaunchId launch, const RealOutcome& real) {
        const Job job = state().jobs.get(launch.job);
        const AttemptPart* part = job.find_part(launch);
        ASSERT_NE(part, nullptr) << "job " << launch.job << " ran, and has no attempt to show for it";
        const Outcome& recorded = part->outcome.value();
        if (recorded.ending == Ending::lost) {
            EXPECT_GT(real.longest_silence, state().config().server.worker_timeout)
                << "job " << launch.job << " is recorded as lost on a worker that was never silent for long";
            const Attempt& last = job.attempts.back();
            const bool others_were_stopped = std::ranges::any_of(last.parts, [&](const AttemptPart& other) {
                return &other != part && (other.stopping || !has_succeeded(other.outcome.value()));
            });
            EXPECT_TRUE(job.launches >= last.first_launch() + last.size() || !last.has_launch(launch.number) ||
                        others_were_stopped || job.state == JobState::cancelled)
                << "job " << launch.job << " is still recorded as lost, although its worker came back with its end";
            return;
        }
        EXPECT_EQ(recorded.exit_code, real.outcome.exit_code) << "job " << launch.job << " has another exit code";
        EXPECT_EQ(recorded.stopped ? std::optional(as_told_to_workers(*recorded.stopped)) : std::nullopt,
                  real.outcome.stopped)
            << "job " << launch.job << " has another cause";
    }

    void print_events() {
        for (const Event& event : state().store().events_after(0, INT32_MAX, {})) {
            fmt::print("{} {}-{} {}\n", event.kind, event.first_id.value_or(0), event.last_id.value_or(0),
                       event.detail);
        }
    }

    Chance chance_;
    int64_t checked_changes_ = 0;
    World world_;
    bool has_services_;
    std::vector<JobId> acknowledged_;
    std::set<JobId> held_;
    std::set<JobId> unapproved_;
    std::set<JobId> removed_;
    std::set<JobId> cancelled_while_lost_;
    std::map<JobId, Time> begins_;
    Time latest_time_;  // the clock also goes back
    std::set<JobId> succeeded_;
    std::set<LaunchId> launched_;
    std::set<LaunchId> started_;
    bool has_trickle_ = false;
    bool takes_only_plain_jobs_ = false;
    std::map<JobId, std::set<std::string>> digests_;
    std::map<LaunchId, RealOutcome> real_outcomes_;
};

}  // namespace

TEST(Faults, BreakNoPromiseAndEveryJobEndsOnceTheyStop) {
    log::send_to_file(::testing::TempDir() + "berth-faults.log");
    const std::string chosen = os::variable("FAULT_SEEDS");
    const IdRange seeds = parse_ids(chosen.empty() ? "1-300" : chosen).front();
    for (int64_t seed = seeds.first; seed <= seeds.last && !HasFailure(); ++seed) {
        SCOPED_TRACE(fmt::format("FAULT_SEEDS={}", seed));
        Trial(static_cast<uint64_t>(seed)).run(seed % 20 == 0);
    }
}

}  // namespace berth::testing
