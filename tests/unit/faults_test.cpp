// The production core and agents under a seeded clock, network and disk. FAULT_SEEDS=FIRST-LAST chooses the seeds,
// and a seed replays its failure exactly.
#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "base/log.h"
#include "builders.h"
#include "core/actions.h"
#include "core/core.h"
#include "core/explanation.h"
#include "core/reports.h"
#include "core/roster.h"
#include "core/submission.h"
#include "fake_machine.h"
#include "os/environment.h"
#include "worker/agent.h"

namespace berth::testing {
namespace {

class FailingStore : public store::Store {
public:
    FailingStore() : Store(":memory:") {}

    void commit() override {
        if (has_changes() && std::exchange(fails_next, false)) throw store::StoreError("the disk failed");
        Store::commit();
    }

    bool fails_next = false;
};

// A connection delivers in order or not at all. Either end may go on for a while after the other has left.
struct Link {
    core::SessionId session = 0;
    std::deque<std::string> to_server;
    std::deque<std::string> to_worker;
    bool server_is_there = true;
};

struct Site {
    WorkerSpec spec;
    FakeMachine machine;
    std::unique_ptr<worker::Agent> agent;
    std::shared_ptr<Link> link;
    bool is_cut_off = false;
};

class World : public core::Host {
public:
    explicit World(uint64_t seed) : random_(seed), sites_(3) {
        config_.server.worker_timeout = 10s;
        config_.policy.reserve_after = 5s;
        config_.policy.approvals = {{.gpus_over = 4 * whole_card, .expires = 1min}};
        for (size_t i = 0; i < sites_.size(); ++i) {
            sites_[i].spec = worker(fmt::format("w{}", i), 2, 4);
            start_worker(sites_[i]);
        }
        start_server();
    }

    void run() {
        for (int step = 0; step < 600 && !::testing::Test::HasFailure(); ++step) {
            chance(12) ? cause_a_fault() : chance(8) ? act_as_a_user() : make_progress();
            check_machines();
        }
        store_.fails_next = false;
        for (Site& site : sites_) site.is_cut_off = false;
        core_->settle();
        held_.clear();
        for (int step = 0; step < 200'000 && !is_at_rest() && !::testing::Test::HasFailure(); ++step) {
            if (step % 500 == 0) change(api::JobAction::release, "mine");
            make_progress();
            check_machines();
        }
        for (const IdRange ids : core_->state().unfinished.within(IdRange::all())) {
            const Job job = core::get_job(core_->state(), ids.first);
            ADD_FAILURE() << "job " << job.id() << " never ends: " << core::explain_job(core_->state(), job).summary;
        }
        EXPECT_TRUE(is_at_rest());
        check_results();
    }

    Time now() override { return now_; }
    void settle_soon() override {}
    void wake_after(Duration delay) override { until_tick_ = delay; }

    void await_commit(const std::function<void()>& commit, const core::Outbox& /*outbox*/) override { commit(); }

    void deliver(core::Outbox outbox) override {
        for (const auto& [session, message] : outbox.messages) {
            if (links_.contains(session)) links_[session]->to_worker.push_back(api::encode(message));
        }
        for (const core::SessionId session : outbox.closes) hang_up(session);
    }

    void start_over() override {
        while (!links_.empty()) hang_up(links_.begin()->first);
    }

private:
    int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % static_cast<uint64_t>(limit)); }
    bool chance(int one_in) { return below(one_in) == 0; }
    Site& any_site() { return sites_[static_cast<size_t>(below(std::ssize(sites_)))]; }

    void hang_up(core::SessionId session) {
        if (const auto link = links_.extract(session)) link.mapped()->server_is_there = false;
    }

    void start_server() {
        core_.reset();
        store_.roll_back();
        start_over();
        core_.emplace(config_, core::Identity{"sim"}, store_, *this, random_());
    }

    void start_worker(Site& site) {
        site.link = nullptr;
        const api::Hello hello{
            .spec = site.spec, .spool_id = site.spec.name, .boot_id = std::to_string(site.machine.boot)};
        site.agent = std::make_unique<worker::Agent>(hello, site.machine);
    }

    void cause_a_fault() {
        Site& site = any_site();
        const int64_t kind = below(8);
        if (kind == 0) start_server();
        if (kind == 1) store_.fails_next = true;
        if (kind == 2) site.is_cut_off = !site.is_cut_off;
        if (kind == 3) now_ += (below(120) - 60) * 2s;
        if (kind == 4) site.machine.reboot(chance(2));
        if (kind == 4 || kind == 5) start_worker(site);
        if (kind == 6 && site.link) site.link->to_worker.clear(), lose_link(site);
        for (int beat = 0; kind == 7 && beat < 15; ++beat) pass_time(), core_->settle();
    }

    void lose_link(Site& site) {
        const core::SessionId session = std::exchange(site.link, nullptr)->session;
        site.agent->disconnect();
        if (chance(2)) return;  // the server has yet to notice
        hang_up(session);
        core_->transact([&](core::State& state) { core::disconnect_worker(state, session, "cut"); });
    }

    void act_as_a_user() {
        if (acknowledged_.empty() || !chance(3)) return submit();
        const JobId id = acknowledged_[static_cast<size_t>(below(std::ssize(acknowledged_)))];
        if (!held_.contains(id)) change(chance(2) ? api::JobAction::cancel : api::JobAction::retry, std::to_string(id));
    }

    void submit() {
        const Strings shares{"0", "0.25", "0.5", "1", "2"};
        api::Submission submission{.command = {{"job"}}, .cwd = {"/"}, .count = 1 + below(3)};
        submission.resources = {{"gpus", shares[static_cast<size_t>(below(5))]},
                                {"priority", std::to_string(below(2))},
                                {"preemptible", chance(3) ? "true" : "false"}};
        submission.retries = static_cast<int>(below(2));
        submission.hold = chance(8);
        if (!acknowledged_.empty() && chance(4)) submission.after = std::to_string(acknowledged_.back());
        const auto reply = std::make_shared<api::Submitted>();
        core_->transact([&](core::State& state) { *reply = core::submit(state, {"user", true}, submission); },
                        [this, reply, hold = submission.hold](const Error* error) {
                            for (JobId id = reply->first_id.value_or(1); error == nullptr && id <= reply->last_id;
                                 ++id) {
                                acknowledged_.push_back(id);
                                if (hold) held_.insert(id);
                                if (reply->why.reason == Reason::approval) unapproved_.insert(id);
                            }
                        });
    }

    void change(api::JobAction action, const std::string& ids) {
        core_->transact([&](core::State& state) { core::change_jobs(state, {"user", true}, action, {ids}); },
                        [](const Error*) {});
    }

    void pass_time() {
        now_ += 1s;
        until_tick_ -= 1s;
        if (until_tick_ <= 0s) core_->tick();
    }

    void make_progress() {
        Site& site = any_site();
        const int64_t kind = below(12);
        if (kind < 3) return settle();
        if (kind == 3) return chance(3) ? pass_time() : site.machine.report_ends();
        if (kind == 4 && !site.machine.processes.empty()) {
            const auto process = std::next(site.machine.processes.begin(), below(std::ssize(site.machine.processes)));
            return site.machine.end(process->first, chance(4) ? 1 : 0);
        }
        if (site.is_cut_off) return;
        if (!site.link) return connect(site);
        kind % 2 == 0 ? carry_to_server(*site.link) : carry_to_worker(site);
    }

    void connect(Site& site) {
        site.link = std::make_shared<Link>(Link{++last_session_});
        links_[last_session_] = site.link;
        site.agent->connect(
            [link = site.link](const api::ToServer& message) { link->to_server.push_back(api::encode(message)); });
    }

    // Now and then a message is left where it is, and so arrives twice.
    std::string take(std::deque<std::string>& messages) {
        std::string message = messages.front();
        if (!chance(20)) messages.pop_front();
        return message;
    }

    void carry_to_server(Link& link) {
        if (!link.server_is_there) return;
        const api::ToServer message =
            link.to_server.empty() ? api::ToServer{} : api::decode_to_server(take(link.to_server));
        core_->transact([&](core::State& state) {
            core::receive(state, link.session, {}, message, [](LaunchId, api::Stream) { return Bytes{0}; });
        });
    }

    void carry_to_worker(Site& site) {
        if (!site.link->to_worker.empty())
            return site.agent->receive(api::decode_to_worker(take(site.link->to_worker)));
        if (!site.link->server_is_there) lose_link(site);
    }

    void settle() {
        core_->settle();
        core::State& state = core_->state();
        if (!acknowledged_.empty()) {
            EXPECT_TRUE(core::find_job(state, acknowledged_.back())) << "an acknowledged job is missing";
        }
        const IdRanges open = state.unfinished.within(IdRange::all());
        if (open.empty() || state.needs_pass) return;
        const IdRange ids = open[static_cast<size_t>(below(std::ssize(open)))];
        const Job job = core::get_job(state, ids.first + below(ids.size()));
        EXPECT_NE(core::explain_job(state, job).verdict, Verdict::startable) << "job " << job.id() << " could start";
    }

    void check_machines() {
        for (Site& site : sites_) {
            for (const LaunchId launch : std::exchange(site.machine.launches, {})) {
                EXPECT_TRUE(launched_.insert(launch).second) << "job " << launch.job << " was launched twice";
                EXPECT_FALSE(held_.contains(launch.job) || unapproved_.contains(launch.job)) << "a held job ran";
            }
            std::map<int, Share> claimed;
            for (const auto& [id, process] : site.machine.processes) {
                for (const CardClaim& card : process.outcome ? std::vector<CardClaim>() : process.claim.cards) {
                    EXPECT_LE(claimed[card.index] += card.share, whole_card) << "a card is over-claimed";
                }
            }
        }
    }

    bool is_at_rest() {
        return !core_->state().unfinished.overlaps(IdRange::all()) &&
               std::ranges::all_of(sites_, [](const Site& site) { return site.machine.processes.empty(); });
    }

    void check_results() {
        for (const JobId id : acknowledged_) {
            const auto job = core::find_job(core_->state(), id);
            ASSERT_TRUE(job) << "job " << id << " is missing";
            const bool did =
                std::ranges::any_of(sites_, [&](const Site& site) { return site.machine.successes.contains(id); });
            EXPECT_TRUE(did || job->state != JobState::succeeded) << "job " << id << " has a result that it never gave";
        }
    }

    std::mt19937_64 random_;
    Time now_ = epoch;
    Duration until_tick_{};
    Config config_;
    FailingStore store_;
    std::vector<Site> sites_;
    std::map<core::SessionId, std::shared_ptr<Link>> links_;  // the server's ends
    core::SessionId last_session_ = 0;
    std::optional<core::Core> core_;
    std::vector<JobId> acknowledged_;
    std::set<JobId> held_;
    std::set<JobId> unapproved_;
    std::set<LaunchId> launched_;
};

}  // namespace

TEST(Faults, BreakNoPromiseAndEveryJobEndsOnceTheyStop) {
    log::send_to_file(::testing::TempDir() + "berth-faults.log");
    const std::string chosen = os::variable("FAULT_SEEDS");
    const IdRange seeds = parse_ids(chosen.empty() ? "1-200" : chosen).front();
    for (int64_t seed = seeds.first; seed <= seeds.last && !HasFailure(); ++seed) {
        SCOPED_TRACE(fmt::format("FAULT_SEEDS={}", seed));
        World(static_cast<uint64_t>(seed)).run();
    }
}

}  // namespace berth::testing
