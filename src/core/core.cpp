#include "core/core.h"

#include "base/log.h"
#include "core/admission.h"
#include "core/dispatch.h"
#include "core/outcomes.h"
#include "core/pools.h"
#include "core/retention.h"
#include "core/roster.h"
#include "core/vram_auto.h"

namespace berth::core {
namespace {

// After the store has failed, timed work waits this long, or it would fail again at once and for ever.
constexpr Duration pause_after_failure = 1s;

template <class Deadlines>
std::optional<Time> earliest(const Deadlines& deadlines) {
    return deadlines.empty() ? std::nullopt : std::optional(deadlines.begin()->first);
}

// Waiting never makes room, but a clock that is set back can, in an allocation or before a reservation.
void advance(State& state, Time now) {
    state.needs_pass = state.needs_pass || now < state.now;
    state.now = now;
}

}  // namespace

Core::Core(Config config, Identity identity, store::Store& store, Host& host, uint64_t seed)
    : config_(std::move(config)), identity_(std::move(identity)), store_(store), host_(host), seed_(seed) {
    load();
    request_settling();
}

void Core::load() {
    const bool stopping = state_ && state_->stopping;
    const Time now = host_.now();
    state_.reset(new State{config_, identity_, store_, now, sched::Scheduler(config_.policy, ++seed_)});
    state_->stopping = stopping;
    state_->heartbeat_at = now;
    state_->prune_at = now;
    load_pools(*state_);
    load_workers(*state_);
    load_jobs(*state_);
}

void Core::transact(const std::function<void(State&)>& change, Done done) {
    advance(*state_, host_.now());
    request_settling();
    try {
        change(*state_);
    } catch (const store::StoreError& error) {
        if (done) awaiting_commit_.push_back(std::move(done));
        return recover(error);
    } catch (const Error& error) {
        if (!done) throw;
        return done(&error);
    } catch (const std::exception& error) {
        // A fault of berth's own, perhaps halfway through a change: undo it all, and go on serving.
        if (!done) throw;
        awaiting_commit_.push_back(std::move(done));
        return recover(store::StoreError(fmt::format("internal error, please report it: {}", error.what())));
    }
    if (done) awaiting_commit_.push_back(std::move(done));
}

void Core::request_settling() {
    if (!std::exchange(settling_requested_, true)) host_.settle_soon();
}

void Core::settle() {
    settling_requested_ = false;
    advance(*state_, host_.now());
    try {
        schedule(*state_);
        const bool writes = store_.has_changes();
        if (writes) store_.commit();
        if (writes && std::exchange(storage_error_, std::nullopt)) log::info("the database can be written again");
    } catch (const store::StoreError& error) {
        return recover(error);
    }
    const auto committed = std::exchange(awaiting_commit_, {});
    plan_next_tick();
    if (std::exchange(should_shrink_, false)) shrink();
    host_.deliver(std::exchange(state_->outbox, {}));
    for (const Done& done : committed) done(nullptr);
}

void Core::shrink() {
    try {
        store_.shrink();
    } catch (const store::StoreError& error) {
        log::warn("{}", error.what());
    }
}

void Core::recover(const store::StoreError& error) {
    log::warn("{}", error.what());
    storage_error_ = error.what();
    store_.roll_back();
    load();
    quiet_until_ = host_.now() + pause_after_failure;
    plan_next_tick();
    host_.start_over();
    for (const Done& done : std::exchange(awaiting_commit_, {})) done(&error);
}

void Core::tick() {
    tick_at_.reset();
    quiet_until_ = {};
    transact([&](State& state) {
        expire_approvals(state);
        forgive_passing_faults(state);
        conclude_probes(state);
        schedule(state);
        watch_workers(state);
        poll_pools(state);
        if (state.now >= state.prune_at) should_shrink_ = prune(state);
    });
}

// An earlier tick that is already planned will do, so that a busy server does not reset its timer at each commit.
void Core::plan_next_tick() {
    const State& state = *state_;
    Time next = state.prune_at;
    for (const auto& deadline : {earliest(state.approval_deadlines), earliest(state.fault_deadlines),
                                 next_worker_deadline(state), next_pool_deadline(state)}) {
        next = std::min(next, deadline.value_or(next));
    }
    for (const auto& [job, deadline] : state.probe_deadlines) next = std::min(next, deadline);
    next = std::max(next, std::min(quiet_until_, state.now + pause_after_failure));
    if (tick_at_ && *tick_at_ <= next && *tick_at_ >= state.now) return;
    tick_at_ = next;
    host_.wake_after(std::max(0ms, next - state.now));
}

void Core::set_config(Config config) {
    config_ = std::move(config);
    state_->scheduler.set_policy(config_.policy);
    state_->needs_pass = true;
    state_->rules_changed = true;
    state_->prune_at = host_.now();
    follow_config(*state_);
    request_settling();
}

}  // namespace berth::core
