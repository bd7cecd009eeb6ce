#include "world.h"

#include "../unit/builders.h"
#include "server/core/jobs/files/checkpoints.h"
#include "server/core/jobs/running/callbacks.h"
#include "server/core/worker_messages.h"
#include "server/store/job_directories.h"

namespace berth::testing {

World::World(Chance& chance) : cluster(chance), chance_(chance), now_(epoch) {
    config_.server.worker_timeout = 10s;
    config_.policy.reserve_after = 5s;
    config_.policy.gpu_packing = static_cast<Packing>(chance.below(3));
    config_.policy.approvals = {{.gpus_over = 4 * whole_card, .expires = 1min}};
    config_.policy.order = static_cast<QueueOrder>(chance.below(2));
    if (chance.one_in(2))
        config_.policy.quotas = {
            {.user = "*", .max_gpus = 6 * whole_card},
            {.user = "user", .max_gpus = (1 + chance.below(8)) * whole_card, .until = epoch + chance.below(200) * 1s}};
    config_.pools = {{.name = "rented",
                      .max_workers = 3,
                      .millicpus = 4000,
                      .mem = 256 * gibibyte,
                      .gpus = 2,
                      .vram = 40 * gibibyte,
                      .gpu_model = "A100",
                      .time = 60s,
                      .idle_timeout = 5s,
                      .tick = 1s,
                      .join_timeout = 15s}};
    pool_shares_disk_ = chance.one_in(2);
    for (const char* name : {"a", "b", "c"}) start_worker(sites.emplace_back(Site{worker(name, 2, 4)}));
    sites.front().has_a_bad_card = chance.one_in(3);
    start_server();
}

void World::make_progress() {
    sites.remove_if([&](Site& site) {
        const bool is_over = site.allocation && (cluster.allocations.at(*site.allocation).phase == pool::Phase::ended ||
                                                 cluster.exited.contains(*site.allocation));
        if (is_over) site.machine.reboot(true);
        if (is_over && !pool_shares_disk_) disks.wipe(site.machine.disk);
        return is_over;
    });
    Site& site = chance_.among(sites);
    const int64_t kind = chance_.below(20);
    if (kind < 3) return core_->commit();
    if (kind == 3) return core_->commit(), remove_stale_directories();
    if (kind < 6) return advance_cluster();
    // Once the faults are over, a gang has to have time to fetch its files and end within one allocation.
    if (kind == 6) return !is_mended_ || chance_.one_in(3) ? pass_time() : void();
    if (kind == 7)
        return site.machine.report_ends(std::bind_front(&World::take_handover, this, std::ref(site))),
               site.agent->flush();
    if (kind == 8 && !site.machine.processes.empty()) return advance_a_job(site);
    if (kind == 9 && !site.probes.empty()) return finish_a_probe(site);
    if (site.is_cut_off) return;
    if (!site.link) return connect(site);
    kind % 2 == 0 ? carry_to_server(site) : carry_to_worker(site);
}

void World::advance_a_job(Site& site) {
    const auto& [launch, process] = chance_.among(site.machine.processes);
    if (process.outcome || process.phase == FakeMachine::Phase::ready || process.phase == FakeMachine::Phase::resolved)
        return;
    // Its tag is always on the move.
    if (process.phase == FakeMachine::Phase::pulling)
        return site.machine.resolve_tag(launch, std::to_string(chance_.below(3)));
    if (process.phase == FakeMachine::Phase::fetching) return get_ready(site, process.launch);
    // Once the faults are over, a service ends only if berth stops it.
    if (process.launch.service && !process.stop && (is_mended_ || !chance_.one_in(6)))
        return site.machine.probe(launch, is_mended_ || !chance_.one_in(6));
    if (chance_.one_in(2)) disks.save(site.machine.disk, process.launch);
    if (process.launch.prune && !process.stop && chance_.one_in(2)) return site.machine.report_an_epoch(launch);
    if (site.has_a_bad_card && std::ranges::count(process.claim.cards, 0, &CardClaim::index) > 0)
        return site.machine.end(launch, 1);
    if (!chance_.one_in(3)) return site.machine.end(launch, chance_.one_in(4) ? 1 : 0);
    site.machine.print(launch);
    site.agent->report_use(
        {.jobs = {{.launch = launch, .span = 1s, .gpu_utilization = 1, .cpus = 1, .mem = gibibyte}}});
}

bool World::is_heard(const Site& site) const {
    return !site.is_cut_off && site.link && site.link->server_is_there &&
           core_->state().sessions().worker_on(site.link->session);
}

// A keeper sees its fence whether or not its worker has a link, but now and then it is too slow.
bool World::fence_off(const std::string& disk, LaunchId stray) {
    for (Site& site : sites) {
        FakeMachine& machine = site.machine;
        if (machine.disk != disk) continue;
        const bool runs_it =
            machine.processes.contains(stray) && machine.processes.at(stray).phase == FakeMachine::Phase::running;
        if (runs_it && !chance_.one_in(3)) machine.stop({stray, StopCause::superseded});
        if (machine.have_let_go.contains(stray)) return true;
    }
    return false;
}

void World::get_ready(Site& site, const api::Launch& launch) {
    const api::CheckpointPlan& plan = launch.checkpoints;
    if (!std::ranges::all_of(plan.strays,
                             [&](int stray) { return fence_off(site.machine.disk, {launch.id.job, stray}); }))
        return site.machine.withdraw(launch.id, Snag{SnagKind::directory_held, plan.replaced});
    if (plan.gathers) {
        if (!is_heard(site) || !core_->state().jobs.running(launch.id, site.spec.name)) return;
        const auto snag = disks.gather(core_->state().jobs, site.machine.disk, launch);
        if (snag && plan.origin == 0) return site.machine.withdraw(launch.id, snag);
        if (snag) return void(site.machine.processes.at(launch.id).outcome = {Ending::launch_error, 126});
    }
    site.machine.become_ready(launch.id);
}

bool World::take_handover(const Site& site, const api::Launch& launch) {
    core_->commit();
    if (!is_heard(site) || store_.fails_next) return false;
    if (core_->state().jobs.running(launch.id, site.spec.name)) disks.hand_over(site.machine.disk, launch);
    core_->transact([&](core::State& state) { core::note_handed_over(state.jobs, site.spec.name, launch.id); });
    core_->commit();
    return true;
}

void World::remove_stale_directories() {
    for (const std::string& worker : std::set(to_tidy_)) {
        const auto site = std::ranges::find(sites, worker, [](const Site& each) { return each.spec.name; });
        const bool is_here = worker == store::servers_machine;
        if (!is_here && site != sites.end() && !is_heard(*site)) continue;
        to_tidy_.erase(worker);
        if (!is_here && site == sites.end()) continue;
        for (const store::JobDirectory& directory : core_->state().roster.directories_to_remove_on(worker)) {
            disks.remove({is_here ? FakeDisks::servers : site->machine.disk, directory.path.bytes});
            core_->transact([&](core::State& state) { store::forget_stale_directory(state.store(), directory); });
        }
    }
}

// The server has planned those launches at some time since the last commit.
void World::note_planned(const core::Outbox& outbox) {
    std::set<std::string> reachable{FakeDisks::servers};
    std::set<core::SessionId> sessions;
    for (const Site& site : sites) {
        const core::Session* session = core_->state().sessions().of(site.spec.name);
        if (session != nullptr) sessions.insert(session->id);
        if (session != nullptr && sessions_at_last_commit_.contains(session->id)) reachable.insert(site.machine.disk);
    }
    sessions_at_last_commit_ = std::move(sessions);
    for (const auto& [session, message] : outbox.messages) {
        if (!message.launch) continue;
        const Job job = core_->state().jobs.find(message.launch->id.job).value_or(Job{});
        for (const Attempt& earlier : job.attempts) {
            const auto is_lost = [](const AttemptPart& part) {
                return part.outcome && part.outcome->ending == Ending::lost;
            };
            if (std::ranges::any_of(earlier.parts, is_lost))
                disks.note_unheard_of({message.launch->id.job, earlier.first_launch()});
        }
        disks.expect_start(attempt_of(*message.launch),
                           [&](const std::string& disk) { return reachable.contains(disk); });
    }
}

void World::break_or_mend_a_card(Site& site) {
    if (site.has_a_bad_card) return mend_the_card(site);
    site.has_a_bad_card = true;
    if (chance_.one_in(2)) return;
    const CardReading reading{.uuid = site.spec.cards[0].uuid,
                              .fatal_error = fmt::format("error {}", ++site.fatal_errors)};
    site.agent->report_cards({site.spec.cards, {reading}});
}

void World::mend_the_card(Site& site) {
    site.has_a_bad_card = false;
    if (site.agent) site.agent->report_cards({site.spec.cards});
}

void World::finish_a_probe(Site& site) {
    const std::string uuid = site.probes.extract(site.probes.begin()).value();
    const bool fails = site.has_a_bad_card && uuid == site.spec.cards[0].uuid;
    site.agent->report_probe({uuid, fails ? ProbeVerdict::failed : ProbeVerdict::passed});
}

// The others go on talking, so its jobs can be started again beside it.
void World::cut_off_for_long(Site& site) {
    site.is_cut_off = true;
    for (int beat = 0; beat < 15; ++beat) {
        pass_time();
        for (Site& other : sites) {
            if (!other.is_cut_off && other.link) carry_to_server(other);
        }
        core_->commit();
    }
}

void World::cause_a_fault() {
    Site& site = chance_.among(sites);
    const int64_t kind = chance_.below(13);
    if (kind == 0) start_server();
    if (kind == 1) store_.fails_next = true;
    if (kind == 2) site.is_cut_off = !site.is_cut_off;
    if (kind == 3) now_ += (chance_.below(120) - 60) * 2s;
    if (kind == 4 && site.allocation) cluster.end(*site.allocation, static_cast<pool::Fate>(chance_.below(4)));
    if (kind == 4 && !site.allocation) site.machine.reboot(chance_.one_in(2));
    if ((kind == 4 || kind == 5) && !site.allocation) start_worker(site);
    if (kind == 6 && site.link) lose_link(site);
    for (int beat = 0; kind == 7 && beat < 15; ++beat) pass_time(), core_->commit();
    if (kind == 8) cluster.is_unwell = !cluster.is_unwell;
    if (kind == 9) log_disk_is_full_ = !log_disk_is_full_;
    if (kind == 12) cut_off_for_long(site);
    if (kind == 10) break_or_mend_a_card(site);
    if (kind == 11) site.machine.refuses_next = true;
}

int64_t World::callbacks_of(IdRange submission, const char* flag, const char* event) const {
    const core::JobTable& table = core_->state().jobs;
    return std::ranges::count_if(core::pending_callbacks(table), [&](const std::string& key) {
        const core::Callback callback = core::find_callback(table, key).value();
        return callback.ids == submission && callback.flag() == flag && callback.event == event;
    });
}

// What is sent on a link that the server has hung up is lost, and is told again when the worker reconnects.
bool World::has_heard_everything(const Site& site) const {
    return !has_uncommitted_changes_ && site.link && site.link->server_is_there && site.link->to_worker.empty() &&
           core_->state().sessions().worker_on(site.link->session);
}

bool World::has_tidied_up() const {
    return to_tidy_.empty() && std::ranges::all_of(sites, [&](const Site& site) { return has_heard_everything(site); });
}

void World::mend_faults() {
    is_mended_ = true;
    store_.fails_next = cluster.is_unwell = log_disk_is_full_ = false;
    for (Site& site : sites) site.is_cut_off = false, mend_the_card(site);
}

void World::FailingStore::commit() {
    if (std::exchange(fails_next, false)) throw store::StoreError("the disk failed");
    Store::commit();
}

void World::deliver(core::Outbox outbox) {
    has_uncommitted_changes_ = false;
    note_planned(outbox);
    to_tidy_.merge(outbox.workers_to_tidy);
    for (const LaunchId launch : outbox.pruned_launches)
        disks.remove({FakeDisks::servers, fmt::format("{}/{}", FakeDisks::handed_over, launch.job)});
    for (const auto& [session, message] : outbox.messages) {
        if (!links_.contains(session)) continue;
        links_[session]->to_worker.push_back(api::encode(message));
        for (Site& site : sites)
            site.was_dismissed = site.was_dismissed || (message.dismissal && site.spec.name == links_[session]->worker);
    }
    for (const core::SessionId session : outbox.closes) hang_up(session);
    std::ranges::move(outbox.pool_calls, std::back_inserter(pool_calls_));
}

void World::start_over() {
    while (!links_.empty()) hang_up(links_.begin()->first);
    if (!pool_calls_.empty() && chance_.one_in(2)) make_pool_call();  // its command outlives the server
    pool_calls_.clear();
    pool_answers_.clear();
    to_tidy_ = {store::servers_machine};
}

void World::start_server() {
    core_.reset();
    store_.roll_back();
    start_over();
    core_.emplace(config_,
                  core::Identity{.id = "sim",
                                 .machine = {.account = "root"},
                                 .checkpoint_root = FakeDisks::root,
                                 .disk = FakeDisks::servers,
                                 .handed_over = FakeDisks::handed_over},
                  store_, *this, chance_.below(1000));
}

void World::start_worker(Site& site) {
    site.link = nullptr;
    if (std::exchange(site.machine.disks, &disks) == nullptr) {
        const Strings for_fixed{FakeDisks::servers, site.spec.name, "lab"};
        site.machine.disk = !site.allocation    ? chance_.among(for_fixed)
                            : pool_shares_disk_ ? FakeDisks::servers
                                                : site.spec.name;
    }
    site.spec.probes_cards = true;
    site.probes.clear();
    const api::Hello hello{.spec = site.spec,
                           .spool_id = site.spec.name,
                           .boot_id = std::to_string(site.machine.boot),
                           .idle_timeout = site.allocation ? std::optional(5s) : std::nullopt};
    site.agent = std::make_unique<worker::Agent>(hello, site.machine);
    site.agent->on_probe_wanted = [&site](const std::string& uuid) { site.probes.insert(uuid); };
}

void World::pass_time() {
    now_ += 1s;
    for (Site& site : sites) {
        site.longest_silence = std::max(site.longest_silence, site.silence += 1s);
        if (!site.allocation) continue;
        site.time_left -= 1s;
        if (site.time_left == 0s) site.agent->leave(StopCause::allocation_end, "its allocation is ending");
        if (site.time_left == -config_.pools[0].wind_down()) cluster.end(*site.allocation, pool::Fate::out_of_time);
    }
    until_tick_ -= 1s;
    if (until_tick_ <= 0s) core_->tick();
}

void World::connect(Site& site) {
    site.link = std::make_shared<Link>(Link{++last_session_, site.spec.name});
    links_[last_session_] = site.link;
    site.agent->connect(
        [link = site.link](const api::ToServer& message) { link->to_server.push_back(api::encode(message)); },
        site.allocation ? std::optional(site.time_left) : std::nullopt);
}

void World::hang_up(core::SessionId session) {
    if (const auto link = links_.extract(session)) link.mapped()->server_is_there = false;
}

void World::lose_link(Site& site) {
    const core::SessionId session = std::exchange(site.link, nullptr)->session;
    site.agent->disconnect();
    if (chance_.one_in(2)) return;  // the server has yet to notice
    hang_up(session);
    core_->transact([&](core::State& state) { state.roster.disconnect(session, "cut"); });
}

// Now and then a message is left where it is, and so arrives twice. Logs take turns, which the connection keeps.
void World::carry_to_server(Site& site) {
    Link& link = *site.link;
    if (!link.server_is_there) return;
    const api::ToServer message =
        link.to_server.empty() ? api::ToServer{} : api::decode_to_server(link.to_server.front());
    if (!link.to_server.empty() && (message.log || !chance_.one_in(20))) link.to_server.pop_front();
    const auto log_size = [&](LaunchId id, api::Stream stream) {
        return stream == api::Stream::out ? std::ssize(stored_logs[id]) : 0;
    };
    core_->transact([&](core::State& state) {
        core::receive(state, link.session, {.pool = site.allocation ? "rented" : ""}, message, log_size);
        if (state.sessions().worker_on(link.session)) site.silence = {};
    });
    if (message.log) store_log(link, message);
}

void World::store_log(Link& link, const api::ToServer& message) {
    const auto [id, stream, offset] = *message.log;
    const auto fate = core::fate_of_log_piece(core_->state(), link.session, id);
    if (fate == core::LogPieceFate::ignore) return;
    if (fate == core::LogPieceFate::store && !log_disk_is_full_) {
        std::string& log = stored_logs[id];
        log.resize(std::max(log.size(), static_cast<size_t>(offset)));
        log.replace(static_cast<size_t>(offset), message.bytes.size(), message.bytes);
    }
    link.to_worker.push_back(api::encode(api::ToWorker{.log_stored = !log_disk_is_full_}));
}

void World::carry_to_worker(Site& site) {
    Link& link = *site.link;
    if (link.to_worker.empty()) return link.server_is_there ? void() : lose_link(site);
    const api::ToWorker message = api::decode_to_worker(link.to_worker.front());
    if (message.log_stored || message.welcome || !chance_.one_in(20)) link.to_worker.pop_front();
    site.agent->receive(message);
    if (message.dismissal) cluster.note_exit(site.allocation.value());
}

// A call, its answer and the start of an allocation are separate steps, so anything can come between them.
void World::advance_cluster() {
    const auto pending = cluster.numbers_in(pool::Phase::pending);
    if (!pending.empty() && chance_.one_in(6)) {
        for (const int64_t number : cluster.numbers_with(chance_.among(pending))) start_allocation(number);
    } else if (!pool_answers_.empty()) {
        const auto answer = std::move(pool_answers_.front());
        pool_answers_.pop_front();
        core_->transact(answer);
    } else if (!pool_calls_.empty()) {
        make_pool_call();
    }
}

void World::make_pool_call() {
    if (const auto& orders = pool_calls_.front().orders) {
        pool_answers_.emplace_back([orders, results = pool::carry_out(*orders, cluster)](core::State& state) {
            state.pools.take_results("rented", *orders, results);
        });
    } else {
        pool_answers_.emplace_back(
            [listing = cluster.list()](core::State& state) { state.pools.take_listing("rented", listing, {}); });
    }
    pool_calls_.pop_front();
}

void World::start_allocation(int64_t number) {
    cluster.allocations.at(number).phase = pool::Phase::running;
    const PoolSettings& pool = config_.pools[0];
    start_worker(sites.emplace_back(
        Site{worker(fmt::format("rented-{}", number), 2, 4), number, *pool.time - pool.wind_down()}));
}

}  // namespace berth::testing
