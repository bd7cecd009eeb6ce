#include <gtest/gtest.h>

#include "builders.h"
#include "sched/demand.h"

namespace berth::testing {

TEST(Reservation, ALargeJobStartsOnceThoseThatWereRunningHaveEnded) {
    Bench bench({.reserve_after = 0s});
    bench.add(worker("desk", 1));
    const JobId small = bench.submit({{"gpus", "0.25"}, {"time", "1h"}});
    const JobId large = bench.submit({{"gpus", "1"}});
    EXPECT_EQ(bench.why(large).expected_start, epoch + 1h + 30s);
    EXPECT_EQ(bench.why(bench.submit({{"gpus", "0.25"}})).reason, Reason::reserved);
    EXPECT_EQ(bench.why(bench.submit({{"gpus", "0.25"}, {"time", "1h"}, {"grace", "31s"}})).reason, Reason::reserved);
    const JobId backfilled = bench.submit({{"gpus", "0.25"}, {"time", "1h"}});
    EXPECT_TRUE(bench.running.contains(bench.submit({{"cpus", "60"}})));
    bench.finish(small);
    bench.finish(backfilled);
    EXPECT_TRUE(bench.running.contains(large));
}

TEST(Reservation, AsksForAPassWhenItIsDueAndWhenItsAllocationGetsTooShort) {
    Bench bench({.reserve_after = 10min});
    bench.scheduler.put_worker(worker("rented", 2), WorkerState::online, sched::AllocationTerms{.ends_at = epoch + 3h});
    bench.submit({{"gpus", "1"}});
    const JobId large = bench.submit({{"gpus", "2"}, {"time", "2h"}});
    EXPECT_FALSE(bench.scheduler.needs_pass(epoch + 9min));
    EXPECT_TRUE(bench.scheduler.needs_pass(bench.now = epoch + 10min));
    const JobId small = bench.submit({{"gpus", "1"}});
    EXPECT_EQ(bench.why(small).reason, Reason::reserved);
    EXPECT_FALSE(bench.scheduler.needs_pass(epoch + 1h));
    EXPECT_TRUE(bench.scheduler.needs_pass(bench.now = epoch + 1h + 1ms));
    bench.pass();
    EXPECT_TRUE(bench.running.contains(small));
    EXPECT_FALSE(bench.scheduler.has_reservation(large));
    EXPECT_EQ(bench.scheduler.next_pass_at(), std::nullopt);
}

TEST(Reservation, AVictimDoesNotReturnToRoomThatOnlyAnotherReservationWouldFree) {
    Bench bench({.reserve_after = 0s});
    bench.add(worker("desk", 3));
    bench.submit({{"gpus", "1.5"}, {"devices", "0,1"}, {"priority", "2"}});
    const Resources small{{"gpus", "0.25"}, {"devices", "1"}, {"preemptible", "true"}};
    const JobId first = bench.submit(small);
    const JobId second = bench.submit(small);
    ASSERT_TRUE(bench.scheduler.has_reservation(bench.submit({{"gpus", "2"}, {"devices", "0,2"}, {"priority", "2"}})));
    const JobId urgent = bench.submit({{"gpus", "0.5"}, {"devices", "1"}, {"priority", "2"}});
    ASSERT_EQ(bench.victims, (std::set{first, second}));
    bench.finish(first);
    EXPECT_FALSE(bench.running.contains(first));
    bench.finish(second);
    EXPECT_TRUE(bench.running.contains(urgent));
}

TEST(Reservation, WaitsForItsTimeAndNeverCoversForeignMemory) {
    Bench bench;
    bench.add(worker("desk", 2));
    bench.scheduler.set_readings("desk", {{.uuid = "desk-1", .foreign = 20 * gibibyte}});
    bench.submit({{"gpus", "0.25"}, {"devices", "0"}});
    const JobId stuck = bench.submit({{"gpus", "2"}});
    const JobId large = bench.submit({{"gpus", "1"}});
    EXPECT_TRUE(bench.running.contains(bench.submit({{"gpus", "0.25"}, {"devices", "0"}})));
    bench.now += 10min;
    EXPECT_FALSE(bench.running.contains(bench.submit({{"gpus", "0.25"}, {"devices", "0"}})));
    EXPECT_TRUE(bench.running.contains(bench.submit({{"gpus", "0.25"}})));
    EXPECT_FALSE(bench.scheduler.has_reservation(stuck));
    EXPECT_TRUE(bench.scheduler.has_reservation(large));
}

TEST(Preemption, TakesTheFewestAndOnlyOnce) {
    Bench bench;
    bench.add(worker("desk", 2));
    for (int i = 0; i < 10; ++i) bench.submit({{"gpus", "0.1"}, {"preemptible", "true"}});
    const JobId first = bench.submit({{"gpus", "0.5"}, {"preemptible", "true"}});
    const JobId second = bench.submit({{"gpus", "0.5"}, {"preemptible", "true"}});
    const JobId urgent = bench.submit({{"gpus", "1"}, {"priority", "1"}});
    EXPECT_EQ(bench.victims, (std::set{first, second}));
    bench.finish(first);
    EXPECT_EQ(bench.victims, std::set{second});
    EXPECT_EQ(bench.why(first).reason, Reason::reserved);
    EXPECT_EQ(bench.why(urgent).reason, Reason::preempting);
    bench.finish(second);
    EXPECT_TRUE(bench.running.contains(urgent));
}

TEST(Preemption, TakesNoneIfThatWouldNotBeEnough) {
    Bench bench;
    bench.add(worker("desk", 1));
    bench.submit({{"gpus", "0.5"}, {"preemptible", "true"}});
    bench.submit({{"gpus", "0.5"}});
    bench.submit({{"gpus", "1"}, {"priority", "1"}});
    bench.submit({{"gpus", "0.5"}});
    EXPECT_TRUE(bench.victims.empty());
}

TEST(Preemption, EvictsOnlyForAsManyAsAQuotaLetsRun) {
    Bench bench({.quotas = {{.user = "late", .max_gpus = whole_card}}});
    bench.add(worker("desk", 4));
    for (int i = 0; i < 4; ++i) bench.submit({{"gpus", "1"}, {"preemptible", "true"}});
    for (int i = 0; i < 4; ++i) bench.submit({{"gpus", "1"}, {"priority", "1"}}, "late");
    EXPECT_EQ(bench.victims.size(), 1);
}

TEST(Preemption, KeepsItsPlaceInAQuotaFromLesserJobs) {
    Bench bench({.quotas = {{.user = "late", .max_running = 1}}});
    bench.add(worker("desk", 1));
    const JobId victim = bench.submit({{"gpus", "1"}, {"preemptible", "true"}});
    const JobId urgent = bench.submit({{"gpus", "1"}, {"priority", "1"}}, "late");
    EXPECT_EQ(bench.why(bench.submit({}, "late")).reason, Reason::quota);
    bench.finish(victim);
    EXPECT_TRUE(bench.running.contains(urgent));
}

TEST(Preemption, LeavesAReservationTheQuotaThatItCountsOn) {
    Bench bench({.reserve_after = 0s, .quotas = {{.user = "late", .max_gpus = whole_card}}});
    bench.add(worker("desk", 2));
    const JobId fixed = bench.submit({{"devices", "0"}, {"gpus", "1"}});
    bench.submit({{"gpus", "1"}, {"preemptible", "true"}});
    const JobId first = bench.submit({{"devices", "0"}, {"gpus", "1"}, {"priority", "1"}}, "late");
    bench.submit({{"gpus", "1"}, {"priority", "1"}}, "late");
    EXPECT_TRUE(bench.victims.empty());
    bench.finish(fixed);
    EXPECT_TRUE(bench.running.contains(first));
}

TEST(Preemption, IsNotUndoneByAJobThatTheVictimsQuotaHadHeldBack) {
    Bench bench({.reserve_after = 0s, .quotas = {{.user = "owner", .max_gpus = 2 * whole_card}}});
    bench.add(worker("desk", 3));
    bench.submit({{"devices", "0"}, {"gpus", "1"}});
    bench.submit({{"devices", "1"}, {"gpus", "0.5"}});
    const JobId victim = bench.submit({{"gpus", "1"}, {"preemptible", "true"}}, "owner");
    bench.submit({{"devices", "0,1"}, {"gpus", "2"}, {"priority", "2"}}, "owner");
    const JobId urgent = bench.submit({{"gpus", "1.5"}, {"priority", "1"}});
    ASSERT_EQ(bench.victims, std::set{victim});
    bench.finish(victim);
    EXPECT_TRUE(bench.running.contains(urgent));
    EXPECT_TRUE(bench.victims.empty());
}

TEST(Reservation, StaysOnItsCardWhenAnotherFallsFree) {
    Bench bench({.gpu_packing = Packing::spread, .reserve_after = 0s});
    bench.add(worker("desk", 2, 4));
    const JobId small = bench.submit({{"devices", "0"}, {"gpus", "0.5"}, {"cpus", "0.5"}});
    bench.submit({{"cpus", "1"}});
    const JobId waiting = bench.submit({{"gpus", "0.25"}, {"cpus", "3.5"}});
    const auto reserved_card = [&] {
        return bench.scheduler.fleet().find("desk")->reservations.at(0).claim.cards.at(0).index;
    };
    ASSERT_TRUE(bench.scheduler.has_reservation(waiting));
    ASSERT_EQ(reserved_card(), 1);
    bench.finish(small);
    EXPECT_EQ(reserved_card(), 1);
}

TEST(Reservation, ThatAStartMovesLeavesItsRoomToOthersInTheSamePass) {
    Bench bench({.reserve_after = 0s});
    bench.add(worker("desk", 3));
    bench.submit({{"devices", "1,2"}, {"gpus", "1.5"}, {"time", "30m"}});
    bench.submit({{"devices", "1,2"}, {"gpus", "0.25"}, {"time", "5m"}});
    const JobId large = bench.submit({{"gpus", "2"}});
    const JobId endless = bench.submit({{"devices", "0"}, {"gpus", "0.1"}});
    ASSERT_TRUE(bench.queued.contains(endless));
    bench.submit({{"devices", "0"}, {"gpus", "0.75"}, {"time", "10m"}});
    EXPECT_TRUE(bench.running.contains(endless));
    EXPECT_TRUE(bench.scheduler.has_reservation(large));
}

TEST(Quota, SteersAJobToTheCardOnWhichItIsWithinIt) {
    Bench bench({.quotas = {{.max_gpus = whole_card / 2}}});
    WorkerSpec spec = worker("desk", 2);
    spec.cards[0].vram = 24 * gibibyte;
    bench.add(spec);
    EXPECT_EQ(bench.running.at(bench.submit({{"vram", "20G"}})).claim.cards.at(0).index, 1);
}

TEST(Quota, LetsARetryBackOntoTheOnlyCardOnWhichItIsWithinIt) {
    Bench bench({.quotas = {{.max_gpus = whole_card / 2}}});
    WorkerSpec spec = worker("desk", 2);
    spec.cards[1].vram = 24 * gibibyte;
    bench.add(spec);
    sched::Shape retry = shape({{"vram", "20G"}});
    retry.failed_on = {"desk", {"desk-0"}};
    const JobId id = bench.enqueue(retry);
    bench.pass();
    EXPECT_TRUE(bench.running.contains(id));
}

TEST(Quota, IsKeptForAJobThatIsWithinItOnlyOnALargerCard) {
    Bench bench({.reserve_after = 0s, .quotas = {{.max_gpus = whole_card / 2}}});
    WorkerSpec spec = worker("desk", 2);
    spec.cards[0].vram = 24 * gibibyte;
    bench.add(spec);
    bench.submit({{"gpus", "0.25"}});
    bench.submit({{"vram", "20G"}});
    EXPECT_FALSE(bench.running.contains(bench.submit({{"gpus", "0.25"}})));
}

TEST(Quota, ThatANewcomerKeepsCostsNoJobOfItsPriorityAReservation) {
    Bench bench({.reserve_after = 0s, .quotas = {{.project = "p", .max_gpus = 2 * whole_card}}});
    bench.add(worker("desk", 2));
    bench.submit({{"gpus", "1"}}, "heavy");
    bench.now += 1h;
    const JobId large = bench.submit({{"gpus", "2"}, {"project", "p"}}, "heavy");
    const JobId small = bench.submit({{"gpus", "1"}, {"project", "p"}}, "light");
    EXPECT_TRUE(bench.scheduler.has_reservation(large));
    EXPECT_FALSE(bench.running.contains(small));
}

TEST(Preemption, SparesAJobThatFillsReservedRoomInTheMeantime) {
    Bench bench({.reserve_after = 0s});
    bench.add(worker("desk", 1, 6));
    bench.submit({{"cpus", "3"}, {"time", "1h"}, {"priority", "1"}});
    const JobId victim = bench.submit({{"gpus", "1"}, {"cpus", "0.5"}, {"preemptible", "true"}});
    ASSERT_TRUE(bench.scheduler.has_reservation(bench.submit({{"cpus", "5"}, {"priority", "1"}})));
    bench.submit({{"gpus", "1"}, {"cpus", "1"}, {"priority", "1"}}, "newcomer");
    const JobId filler = bench.submit({{"cpus", "2"}, {"time", "1m"}, {"preemptible", "true"}});
    bench.pass();
    EXPECT_TRUE(bench.running.contains(filler));
    EXPECT_EQ(bench.victims, std::set{victim});
}

TEST(Preemption, FindsAVictimThatStartedInTheSamePass) {
    Bench bench;
    bench.add(worker("desk", 2));
    const JobId cancelled = bench.submit({{"gpus", "1"}});
    bench.scheduler.mark_stopping("desk", bench.running.at(cancelled).launch);
    const JobId urgent = bench.submit({{"gpus", "2"}, {"priority", "1"}});
    bench.submit({{"gpus", "1"}, {"preemptible", "true"}});
    EXPECT_TRUE(bench.scheduler.has_reservation(urgent));
}

TEST(FairShare, ANewcomerGoesAheadOfALongBacklogAndOldUseFades) {
    Bench bench;
    bench.add(worker("desk", 1));
    const JobId first = bench.submit({{"gpus", "1"}}, "heavy");
    const JobId backlog = bench.submit({{"gpus", "1"}}, "heavy");
    bench.now += 5min;
    const JobId newcomer = bench.submit({{"gpus", "1"}}, "light");
    bench.finish(first);
    EXPECT_TRUE(bench.running.contains(newcomer));
    EXPECT_FALSE(bench.running.contains(backlog));
    EXPECT_DOUBLE_EQ(bench.scheduler.accounts().standing("heavy", bench.now + 7 * 24h),
                     bench.scheduler.accounts().standing("heavy", bench.now) / 2);
}

TEST(WorkerChoice, RandomUsesEveryWorkerAboutEqually) {
    Bench bench({.worker_choice = WorkerChoice::random});
    for (const char* name : {"a", "b", "c"}) bench.add(worker(name, 0));
    std::map<std::string, int> chosen;
    int repeats = 0;
    std::string previous;
    for (int i = 0; i < 3000; ++i) {
        const JobId id = bench.submit({});
        const std::string name = bench.running.at(id).worker;
        ++chosen[name];
        repeats += std::exchange(previous, name) == name ? 1 : 0;
        bench.finish(id);
    }
    for (const int count : {chosen["a"], chosen["b"], chosen["c"], repeats}) EXPECT_NEAR(count, 1000, 120);
}

TEST(Demand, IsWhatTheSchedulerWouldFillAndNoJobCountsTwice) {
    const PoolSettings pool{.name = "p", .millicpus = 8000, .gpus = 1, .vram = 40 * gibibyte, .time = 4h};
    const sched::Node rented = sched::imaginary_worker(pool, 1, {}, epoch);
    PoolSettings other = pool;
    other.name = "q";
    Bench bench;
    bench.add(worker("desk", 1));
    for (int i = 0; i < 12; ++i) bench.submit({{"gpus", "0.25"}});
    bench.submit({{"gpus", "2"}});
    bench.submit({{"gpus", "1"}, {"time", "4h"}});
    const auto demand = [&](int first_cap) {
        return sched::measure_demand(bench.scheduler,
                                     {{rented, first_cap}, {sched::imaginary_worker(other, 2, {}, epoch), 9}}, epoch)
            .workers;
    };
    EXPECT_EQ(demand(9), (std::vector{2, 0}));
    EXPECT_EQ(demand(1), (std::vector{1, 1}));
}

}  // namespace berth::testing
