// Jobs with --nodes, in the scheduler and in a pool's planner.
#include <gtest/gtest.h>

#include "builders.h"
#include "pool/planner.h"
#include "pool/slurm_output.h"
#include "sched/demand.h"

namespace berth::testing {
namespace {

Bench with_workers(int count, int cards, Policy policy = {}) {
    Bench bench(std::move(policy));
    for (int i = 0; i < count; ++i) bench.add(worker(std::string(1, static_cast<char>('a' + i)), cards));
    return bench;
}

Strings workers_of(const Bench& bench, JobId job) {
    Strings names;
    for (const sched::Start& part : bench.parts.at(job)) names.push_back(part.worker);
    std::ranges::sort(names);
    return names;
}

TEST(Gangs, StartWholeOrNotAtAll) {
    Bench bench = with_workers(3, 1);
    const JobId first = bench.submit({{"gpus", "1"}, {"nodes", "2"}});
    const JobId second = bench.submit({{"gpus", "1"}, {"nodes", "2"}});
    EXPECT_EQ(workers_of(bench, first), (Strings{"a", "b"}));
    EXPECT_EQ(bench.why(second).summary, "1 of 2 workers fit now; will queue behind job 1 on a");
    EXPECT_EQ(bench.running.at(bench.submit({{"gpus", "1"}})).worker, "c");
    bench.finish(first);
    EXPECT_EQ(workers_of(bench, second), (Strings{"a", "b"}));
}

TEST(Gangs, TakeCardsOfOneModel) {
    Bench bench;
    WorkerSpec other = worker("other", 2);
    WorkerSpec mixed = worker("mixed", 2);
    other.cards[0].model = other.cards[1].model = mixed.cards[1].model = "H100";
    for (const WorkerSpec& spec : {other, mixed}) bench.add(spec);
    const JobId job = bench.submit({{"gpus", "1"}, {"nodes", "2"}});
    const auto on_mixed = std::ranges::find(bench.parts.at(job), "mixed", &sched::Start::worker);
    EXPECT_EQ(on_mixed->claim.cards.at(0).index, 1);
    const Why why = bench.why(bench.submit({{"gpus", "2"}, {"nodes", "2"}}));
    EXPECT_EQ(why.verdict, Verdict::unschedulable);
    EXPECT_EQ(why.reason, Reason::too_few_workers);
    EXPECT_EQ(why.workers.at(1).detail, "it has too few cards of one model");
}

TEST(Gangs, AreNotStarvedAndLetShortJobsUseTheirIdleWorkers) {
    Bench bench = with_workers(2, 1, {.reserve_after = 0s});
    const JobId blocker = bench.submit({{"gpus", "1"}, {"time", "1h"}});
    const JobId gang = bench.submit({{"gpus", "1"}, {"nodes", "2"}});
    const JobId endless = bench.submit({{"gpus", "1"}});
    const JobId brief = bench.submit({{"gpus", "1"}, {"time", "10m"}});
    EXPECT_EQ(bench.why(endless).reason, Reason::cards_busy);
    EXPECT_EQ(bench.why(gang).expected_start, bench.now + 1h + 30s);
    bench.finish(brief);
    EXPECT_EQ(bench.why(endless).reason, Reason::reserved);
    bench.finish(blocker);
    EXPECT_TRUE(bench.running.contains(gang));
}

TEST(Gangs, MoveTheirReservationToAWorkerThatHasBecomeFree) {
    Bench bench = with_workers(4, 1, {.reserve_after = 0s});
    for (int i = 0; i < 4; ++i) bench.submit({{"gpus", "1"}});
    const JobId gang = bench.submit({{"gpus", "1"}, {"nodes", "2"}});
    bench.submit({{"gpus", "1"}});
    bench.finish(4);
    bench.finish(3);
    EXPECT_EQ(workers_of(bench, gang), (Strings{"c", "d"}));
}

TEST(Gangs, ArePreemptedWholeAndAsFewAsWillDo) {
    Bench bench = with_workers(4, 1);
    const Resources gang{{"gpus", "1"}, {"nodes", "2"}, {"preemptible", "true"}};
    bench.submit(gang);
    const JobId newer = bench.submit(gang);
    const JobId urgent = bench.submit({{"gpus", "1"}, {"nodes", "2"}, {"priority", "1"}});
    EXPECT_EQ(bench.victims, std::set{newer});
    bench.finish(newer);
    EXPECT_EQ(workers_of(bench, urgent), (Strings{"c", "d"}));
}

TEST(Gangs, CountAsOneJobWithAllTheirCards) {
    Bench bench = with_workers(4, 4, {.quotas = {{.user = "*", .max_gpus = 5 * whole_card, .max_running = 2}}});
    EXPECT_EQ(bench.why(bench.submit({{"gpus", "2"}, {"nodes", "3"}})).verdict, Verdict::unschedulable);
    EXPECT_TRUE(bench.running.contains(bench.submit({{"gpus", "1"}, {"nodes", "3"}})));
    EXPECT_EQ(bench.why(bench.submit({{"gpus", "1"}, {"nodes", "3"}})).summary,
              "user user has a quota of 5 GPUs and holds 3");
    EXPECT_TRUE(bench.running.contains(bench.submit({{"gpus", "1"}, {"nodes", "2"}})));
    EXPECT_EQ(bench.why(bench.submit({})).summary, "user user has a quota of 2 jobs and runs 2");
}

TEST(Gangs, AreRentedForInTheirTurnAndNotWithFixedWorkers) {
    Bench bench = with_workers(1, 1);
    const PoolSettings pool{.name = "p", .millicpus = 4000, .gpus = 1, .vram = 40 * gibibyte, .gpu_model = "A100"};
    bench.enqueue(shape({{"gpus", "1"}, {"nodes", "3"}}));
    for (int i = 0; i < 8; ++i) bench.enqueue(shape({{"gpus", "0.25"}, {"pool", "p"}}));
    const auto demand = [&](int most) {
        const auto measured = sched::measure_demand(
            bench.scheduler, {{sched::imaginary_worker(pool, 1, worker("server", 0), bench.now), most}}, bench.now);
        return std::pair(measured.workers.at(0), measured.gangs.at(0));
    };
    EXPECT_EQ(demand(9), std::pair(5, std::vector{3}));
    EXPECT_EQ(demand(3), std::pair(3, std::vector{3}));
    EXPECT_EQ(demand(2), std::pair(2, std::vector<int>()));
}

TEST(Gangs, AreRentedWhatTheyLackWhileTheLiveWorkersAreBusy) {
    const PoolSettings pool{.name = "p", .millicpus = 4000, .gpus = 1, .vram = 40 * gibibyte, .gpu_model = "A100"};
    Bench bench;
    const sched::Node vacant = sched::imaginary_worker(pool, 1, worker("server", 0), bench.now);
    bench.scheduler.put_worker(vacant.spec, WorkerState::online, vacant.terms);
    ASSERT_TRUE(bench.running.contains(bench.submit({{"gpus", "1"}})));
    bench.submit({{"gpus", "1"}, {"nodes", "3"}});
    const auto demand = [&](int most) {
        const auto measured = sched::measure_demand(bench.scheduler, {{vacant, most}}, bench.now);
        return std::pair(measured.workers.at(0), measured.top_ups.at(0));
    };
    EXPECT_EQ(demand(3), std::pair(3, 0));
    EXPECT_EQ(demand(2), std::pair(2, 2));
    EXPECT_EQ(demand(1), std::pair(0, 0));
}

TEST(Gangs, HaveOneAllocationEachOfWhichTheNewestPendingIsCancelledFirst) {
    pool::PoolRecord record{.settings = {.name = "p", .max_workers = 5}};
    const pool::Orders orders = pool::plan(record, {5, {2, 2}}, 1, epoch);
    EXPECT_EQ(orders.new_gangs, (std::vector{2, 2}));
    EXPECT_EQ(orders.new_count, 5);
    const auto listing =
        pool::parse_squeue("11|N/A|PENDING|None|b-1x2\n12|N/A|PENDING|None|b-3x2\n13|N/A|PENDING|None|b-5\n", "b-");
    pool::observe(record, listing, {}, epoch);
    EXPECT_TRUE(pool::plan(record, {5, {2, 2}}, 6, epoch).empty());
    EXPECT_EQ(pool::plan(record, {3, {2}}, 6, epoch).cancel_if_pending, Strings{"12"});
    pool::record_join(record, 1, epoch);
    EXPECT_FALSE(record.find(1)->is_live());
    pool::record_join(record, 2, epoch);
    record.find(2)->giving_back = true;
    EXPECT_TRUE(record.find(1)->is_live());
    EXPECT_EQ(pool::plan(record, {1}, 6, epoch).give_back, Strings());
    pool::take_settings(record, {.name = "p", .max_workers = 5, .gpus = 1});
    EXPECT_EQ(pool::plan(record, {}, 6, epoch).give_back, (Strings{"12", "13"}));
    std::erase_if(record.allocations, [](const pool::Allocation& each) { return !each.joined; });
    record.find(1)->left = true;
    EXPECT_EQ(pool::plan(record, {1}, 6, epoch).give_back, Strings{"11"});
}

}  // namespace
}  // namespace berth::testing
