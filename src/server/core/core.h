// The server's logic, with no I/O but the store, so that the fault simulation runs the very same code.
//
// Every change is followed at once by what it makes possible, above all by a scheduling pass. Changes gather in one
// transaction, and no reply or launch goes out before that is on disk. If the store fails, or a change is refused after
// it has written something, all since the last commit is undone and the state is read afresh, as after a crash. Undoing
// a single change was rejected, since every index would need a way back that hardly ever runs.
#pragma once

#include <functional>
#include <memory>

#include "server/core/state.h"

namespace berth::core {

// The world around the core: real in a server, seeded in the fault simulation.
class Host {
public:
    virtual ~Host() = default;
    virtual Time now() = 0;

    // Call Core::commit() soon, but not from within this call.
    virtual void commit_soon() = 0;

    // Call Core::tick() after `delay`, in place of any earlier request.
    virtual void wake_after(Duration delay) = 0;

    // What on_job_end gets for a job that has just ended. Without it, that is worked out at the call.
    virtual std::string describe_end(const State& /*state*/, JobId /*job*/) { return ""; }

    // Carries out what has just become durable.
    virtual void deliver(Outbox outbox) = 0;

    // The state has been read afresh: close every session, and drop the results of pool calls under way.
    virtual void start_over() = 0;
};

class Core {
public:
    // The error is null if the change is on disk.
    using Done = std::function<void(const Error*)>;

    Core(Config config, Identity identity, store::Store& store, Host& host, uint64_t seed);

    using Change = std::function<void(State&)>;
    using View = std::function<void(const State&)>;

    // `change` may refuse by throwing an Error, provided that it has changed nothing yet; otherwise all since the last
    // commit is undone. `afterwards` sees what the scheduler made of it.
    void transact(const Change& change, Done done = nullptr, const View& afterwards = nullptr);

    // A failure of the store is dealt with as in a transaction, and `view` is then cut short.
    void read(const View& view);

    void commit();
    void tick();
    void set_config(Config config);

    // From now on no job is started, and no worker rented.
    void begin_stopping() { shared_->stopping = true; }

    // It may hold changes that are not on disk yet.
    const State& state() const { return *state_; }
    const Config& config() const { return config_; }
    const std::optional<std::string>& storage_error() const { return storage_error_; }

private:
    void load();
    void start_over();
    bool may_start_jobs() const;
    std::optional<Error> apply(const Change& change);
    void recover(const store::StoreError& error);
    void store_due_hooks();
    void shrink();
    void request_commit();
    void plan_next_tick();

    Config config_;
    Identity identity_;
    store::Store& store_;
    Host& host_;
    uint64_t seed_;
    std::unique_ptr<Shared> shared_;
    std::unique_ptr<State> state_;
    std::vector<Done> awaiting_commit_;
    std::optional<std::string> storage_error_;
    std::optional<Time> tick_at_;
    Time quiet_until_;
    Time prune_at_;
    bool commit_requested_ = false;
    bool should_shrink_ = false;
    bool has_more_to_shrink_ = false;
    bool is_unreadable_ = false;  // the state could not be read afresh, so it takes no change until it can
};

}  // namespace berth::core
