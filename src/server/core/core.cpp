#include "server/core/core.h"

#include "base/log.h"
#include "server/core/jobs/files/checkpoints.h"
#include "server/core/jobs/running/dispatch.h"
#include "server/core/jobs/running/ends.h"
#include "server/core/jobs/running/outcomes.h"
#include "server/core/jobs/table/retention.h"
#include "server/core/jobs/waiting/admission.h"
#include "server/core/jobs/waiting/avoidance.h"
#include "server/core/jobs/waiting/dependencies.h"
#include "server/core/jobs/waiting/services.h"
#include "server/core/jobs/waiting/vram_auto.h"

namespace berth::core {
namespace {

// After the store has failed, timed work waits this long, or it would fail again at once and for ever.
constexpr Duration pause_after_failure = 1s;

// One commit starts only so much, so that requests are answered in between. The next goes on at once.
constexpr size_t most_starts_in_a_pass = 16;
constexpr int most_launches_in_a_commit = 256;
constexpr Bytes most_launch_bytes_in_a_commit = 32 * mebibyte;

void see_to(JobTable& table, Due kind, void (*rule)(JobTable&, const Job&)) {
    while (const auto ids = table.deadlines().take(kind, table.now()))
        table.each_unfinished_run(*ids, [&](const Job& jobs) { rule(table, jobs); });
}

std::optional<Time> idle_deadline(const State& state, const std::string& name, const WorkerEntry& entry) {
    if (!entry.idle_timeout || entry.record.spec.local || !state.roster.is_connected(name)) return std::nullopt;
    if (!state.node(name).attempts.empty() || state.pools.needs_worker(name)) return std::nullopt;
    Time idle_since = std::max(entry.joined_at, state.node(name).freed_at);
    // The nodes of one allocation can be given back only together, so each serves for as long as another does.
    for (const std::string& other : state.pools.workers_beside(name)) {
        if (!state.node(other).attempts.empty()) return std::nullopt;
        idle_since = std::max({idle_since, state.roster.at(other).joined_at, state.node(other).freed_at});
    }
    return idle_since + (state.pools.is_outdated(name) ? 0s : *entry.idle_timeout);
}

// Sends heartbeats, gives up on workers that are silent, and sends away those that are idle for too long.
void watch_workers(State& state) {
    state.roster.review_downtimes();
    for (const std::string& name : state.roster.send_heartbeats()) state.pools.note_silent(name);
    for (const auto& [name, entry] : state.roster.workers()) {
        const auto deadline = idle_deadline(state, name, entry);
        if (!deadline || *deadline > state.now()) continue;
        state.pools.note_idle(name);
        state.roster.dismiss(
            state.sessions().of(name)->id,
            {state.pools.is_outdated(name) ? "its pool's settings have changed"
                                           : "it was idle for " + format_duration(entry.idle_timeout.value())});
    }
}

std::optional<Time> next_worker_deadline(const State& state) {
    std::optional<Time> next = state.roster.next_heartbeat();
    for (const auto& [name, entry] : state.roster.workers()) {
        if (const auto deadline = idle_deadline(state, name, entry))
            next = std::min(next.value_or(*deadline), *deadline);
    }
    return next;
}

}  // namespace

Core::Core(Config config, Identity identity, store::Store& store, Host& host, uint64_t seed)
    : config_(std::move(config)), identity_(std::move(identity)), store_(store), host_(host), seed_(seed) {
    load();
    request_commit();
}

// If it throws, the state stays as it was.
void Core::load() {
    auto shared = std::make_unique<Shared>(Shared{.config = config_,
                                                  .identity = identity_,
                                                  .store = store_,
                                                  .now = host_.now(),
                                                  .scheduler = sched::Scheduler(config_.policy, ++seed_),
                                                  .stopping = shared_ && shared_->stopping});
    auto state = std::make_unique<State>(*shared);
    state->roster.load();
    state->quarantine.load();
    state->pools.load();
    state->jobs.load();
    shared->lack_of_room = store_.lack_of_room();
    state_ = std::move(state);
    shared_ = std::move(shared);
    prune_at_ = host_.now();
}

bool Core::may_start_jobs() const {
    const Outbox& outbox = shared_->outbox;
    return !shared_->stopping && !shared_->lack_of_room && shared_->pause.expired() &&
           outbox.launches < most_launches_in_a_commit && outbox.launch_bytes < most_launch_bytes_in_a_commit;
}

// Returns the change's refusal, if it throws one. No other place runs a pass, except on a copy of the scheduler.
std::optional<Error> Core::apply(const Change& change) {
    const auto traces = [&] {
        return std::tuple(store_.count_of_changes(), shared_->outbox.messages.size(), state_->jobs.last_id());
    };
    const auto before = traces();
    try {
        change(*state_);
    } catch (const store::StoreError&) {
        throw;
    } catch (const Error& refusal) {
        if (traces() != before) throw std::logic_error(fmt::format("a change was refused halfway: {}", refusal.what()));
        return refusal;
    }
    review_approvals(state_->jobs);
    state_->jobs.keep_clear_of_slurm_ids();
    see_to(state_->jobs, Due::begin, begin_jobs);
    review_checkpoints(state_->jobs);
    const auto settle = [&] {
        do {
            review_ends(state_->jobs);
        } while (review_services(state_->jobs) || review_followers(state_->jobs));
    };
    settle();
    for (const PartNews& news : state_->jobs.take_part_news()) {
        if (shared_->scheduler.fleet().find(news.part.worker) == nullptr) continue;
        state_->quarantine.take(news);
        state_->streaks.take(news);
    }
    state_->streaks.review();
    // Carrying out a pass can change the queue again, as when a probe of --vram auto shows what its kind needs.
    while (may_start_jobs() && shared_->scheduler.needs_pass(shared_->now)) {
        carry_out(state_->jobs, shared_->scheduler.schedule(shared_->now, most_starts_in_a_pass));
        if (review_followers(state_->jobs)) settle();
    }
    // The pools rent for what the pass has left waiting.
    state_->pools.plan();
    store_due_hooks();
    return std::nullopt;
}

// A job may be retried or removed before its call, so its text is stored too. That would be too much for a million.
void Core::store_due_hooks() {
    constexpr int64_t most_texts_for_one_range = 100;
    for (IdRange ids : state_->jobs.take_ends_for_hook()) {
        shared_->outbox.has_due_hooks = true;
        for (const bool is_few = ids.size() <= most_texts_for_one_range; is_few && ids.size() > 0; ++ids.first)
            store_.add_due_hooks({IdRange::only(ids.first), host_.describe_end(*state_, ids.first)});
        if (ids.size() > 0) store_.add_due_hooks({ids});
    }
}

void Core::read(const View& view) {
    transact(view);
}

void Core::transact(const Change& change, Done done, const View& afterwards) {
    if (is_unreadable_) {
        const store::StoreError error(storage_error_.value());
        return done ? done(&error) : void();
    }
    request_commit();
    std::optional<Error> refusal;
    try {
        // The passing of time is a change too.
        apply([&](State& /*state*/) { shared_->now = host_.now(); });
        refusal = apply(change);
        if (afterwards && !refusal) afterwards(*state_);
    } catch (const store::StoreError& error) {
        if (done) awaiting_commit_.push_back(std::move(done));
        return recover(error);
    } catch (const std::exception& error) {
        // A fault of berth's own, perhaps halfway through a change: undo it all, and go on serving.
        if (!done) throw;
        awaiting_commit_.push_back(std::move(done));
        return recover(store::StoreError(fmt::format("internal error, please report it: {}", error.what())));
    }
    if (refusal && !done) throw Error(*refusal);
    if (refusal) return done(&*refusal);
    if (done) awaiting_commit_.push_back(std::move(done));
}

void Core::request_commit() {
    if (!std::exchange(commit_requested_, true)) host_.commit_soon();
}

void Core::commit() {
    commit_requested_ = false;
    if (is_unreadable_) return;
    try {
        const bool writes = store_.has_changes();
        if (writes) store_.commit();
        if (writes || shared_->lack_of_room) shared_->lack_of_room = store_.lack_of_room();
        if (writes && std::exchange(storage_error_, std::nullopt)) log::info("the database can be written again");
    } catch (const store::StoreError& error) {
        return recover(error);
    }
    const auto committed = std::exchange(awaiting_commit_, {});
    if (std::exchange(should_shrink_, false)) shrink();
    plan_next_tick();
    host_.deliver(std::exchange(shared_->outbox, {}));
    for (const Done& done : committed) done(nullptr);
}

void Core::shrink() {
    try {
        has_more_to_shrink_ = false;  // if it fails
        has_more_to_shrink_ = !store_.shrink();
        if (has_more_to_shrink_) prune_at_ = host_.now() + pause_between_steps;
    } catch (const store::StoreError& error) {
        log::warn("{}", error.what());
    }
}

void Core::recover(const store::StoreError& error) {
    log::warn("{}", error.what());
    storage_error_ = error.what();
    start_over();
    for (const Done& done : std::exchange(awaiting_commit_, {})) done(&error);
}

void Core::start_over() {
    try {
        store_.roll_back();
        load();
        is_unreadable_ = false;
    } catch (const Error& error) {
        log::warn("{}", error.what());
        is_unreadable_ = true;
    }
    quiet_until_ = host_.now() + pause_after_failure;
    tick_at_ = quiet_until_;
    host_.wake_after(pause_after_failure);
    host_.start_over();
}

void Core::tick() {
    if (is_unreadable_) return start_over();
    tick_at_.reset();
    quiet_until_ = {};
    transact([](State& state) {
        see_to(state.jobs, Due::approval_expiry, expire_approval);
        forgive_worker_faults(state.jobs);
        see_to(state.jobs, Due::probe_settled, conclude_probe);
        see_to(state.jobs, Due::end_of_avoidance, end_avoidance);
        state.quarantine.start_due_probes();
    });
    // This comes after the pass, so that a worker which has just been given a job does not count as idle.
    transact([&](State& state) {
        watch_workers(state);
        state.pools.poll();
        if (state.now() < prune_at_) return;
        const Pruned pruned = prune(state.jobs);
        prune_at_ = pruned.go_on_at;
        should_shrink_ = pruned.should_shrink || has_more_to_shrink_;
    });
}

// An earlier tick that is already planned will do, so that a busy server does not reset its timer at each commit.
void Core::plan_next_tick() {
    const State& state = *state_;
    const Time now = host_.now();
    auto next_pass_at = state.scheduler().needs_pass(state.now()) ? now : state.scheduler().next_pass_at();
    // Timers do not follow a change of the clock, so it is read often while a pass is due at some time of day.
    if (next_pass_at) next_pass_at = std::min<Time>(*next_pass_at, now + 10s);
    if (state.lack_of_room()) next_pass_at = now + pause_after_failure;
    if (state.is_stopping()) next_pass_at.reset();
    Time next = prune_at_;
    for (const auto& deadline :
         {state.jobs.next_deadline(), state.quarantine.next_deadline(), state.streaks.next_deadline(), next_pass_at,
          next_worker_deadline(state), state.pools.next_poll()}) {
        next = std::min(next, deadline.value_or(next));
    }
    next = std::max(next, std::min(quiet_until_, now + pause_after_failure));
    if (tick_at_ && *tick_at_ <= next && *tick_at_ >= now) return;
    tick_at_ = next;
    host_.wake_after(std::max(0ms, next - now));
}

void Core::set_config(Config config) {
    config_ = std::move(config);
    prune_at_ = host_.now();
    shared_->scheduler.set_policy(config_.policy);
    state_->jobs.request_approval_review();
    state_->pools.follow_config();
    tick();
}

}  // namespace berth::core
