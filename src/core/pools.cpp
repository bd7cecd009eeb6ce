#include "core/pools.h"

#include "base/json.h"
#include "core/actions.h"
#include "core/dispatch.h"
#include "core/pool_demand.h"
#include "core/roster.h"

namespace berth::core {
namespace {

// A rented worker's pool and allocation.
struct Rental {
    pool::Books* books = nullptr;
    pool::Allocation* allocation = nullptr;
    explicit operator bool() const { return allocation != nullptr; }
};

Rental rental_of(State& state, const Member& member) {
    const auto pool = state.pools.find(member.record.spec.pool);
    if (pool == state.pools.end()) return {};
    pool::Books& books = pool->second.books;
    return {&books, books.find(books.number_of(member.record.spec.name).value_or(0))};
}

void save(State& state, const pool::Books& books) {
    state.store.put_record("pool", books.settings.name, to_compact_json(books));
    state.demand.reset();
}

void fail_pool(State& state, pool::Books& books, const std::string& message, bool after_joining) {
    pool::record_failure(books, message, after_joining, state.now);
    record_event(
        state, {.kind = books.paused ? "pool_paused" : "pool_failure", .detail = books.settings.name + ": " + message});
}

bool has_work(const State& state, const Pool& pool) {
    const pool::Books& books = pool.books;
    const bool may_rent =
        !state.stopping && !books.paused && (state.scheduler.has_waiting_jobs() || books.settings.min_workers > 0);
    return !pool.busy && (!books.allocations.empty() || books.retired || may_rent);
}

Time poll_due_at(const State& state, const Pool& pool) {
    return pool.polled_at > state.now ? state.now : pool.polled_at + pool.books.settings.tick;
}

void see_off(State& state, pool::Books& books, const pool::Departure& departure, const std::string& last_output) {
    const pool::Allocation& allocation = departure.allocation;
    const std::string worker = books.worker_name(allocation.number);
    if (state.workers.contains(worker) && state.workers.at(worker).record.spec.pool == books.settings.name) {
        const auto cause = departure.fate == pool::Fate::out_of_time ? StopCause::allocation_end : StopCause::shutdown;
        give_up_attempts(state, worker, {.ending = Ending::lost, .stopped = cause, .detail = departure.cause});
        remove_worker(state, worker);
    }
    if (departure.fate == pool::Fate::failed) {
        const std::string when = allocation.joined ? "" : " before its worker joined";
        fail_pool(state, books, departure.cause + when + (last_output.empty() ? "" : ": " + last_output),
                  allocation.joined);
    } else if (!allocation.id.empty()) {
        record_event(state, {.kind = "pool_returned", .detail = books.settings.name + ": " + departure.cause});
    }
    state.outbox.departed_allocations.emplace_back(books.settings.name, allocation.number);
}

void give_back_latecomers(State& state, pool::Books& books, const std::function<std::string(int64_t)>& output_of) {
    for (pool::Allocation& allocation : books.allocations) {
        if (!allocation.is_on_its_way() || allocation.seen_running_for <= books.settings.join_timeout) continue;
        allocation.giving_back = true;
        const std::string output = output_of(allocation.number);
        fail_pool(state, books,
                  fmt::format("{} ran for {} but its worker did not join{}", books.title(allocation),
                              format_duration(books.settings.join_timeout), output.empty() ? "" : ": " + output),
                  false);
    }
}

void act(State& state, Pool& pool) {
    pool::Books& books = pool.books;
    const int64_t next_number = to_integer(state.store.record("server", "next_allocation").value_or("")).value_or(1);
    // While the server stops, not even min_workers is kept.
    const int kept = std::exchange(books.settings.min_workers, state.stopping ? 0 : books.settings.min_workers);
    pool::Orders orders = pool::plan(books, demand_on(state, books.settings.name), next_number, state.now);
    books.settings.min_workers = kept;
    if (orders.empty()) return;
    if (orders.new_count > 0) {
        state.store.put_record("server", "next_allocation", std::to_string(next_number + orders.new_count));
        if (books.passing_troubles == 0)
            record_event(state, {.kind = "pool_renting",
                                 .detail = books.settings.name + ": " + counted(orders.new_count, "worker")});
    }
    pool.busy = true;
    state.outbox.pool_calls.push_back({books.settings, std::move(orders)});
}

void republish_workers(State& state, const std::string& pool) {
    for (const auto& [name, member] : state.workers) {
        if (member.record.spec.pool == pool) publish_worker(state, name);
    }
}

}  // namespace

void load_pools(State& state) {
    for (const auto& [name, books] : state.store.records("pool"))
        state.pools[name].books = from_json<pool::Books>(books);
    follow_config(state);
}

void follow_config(State& state) {
    for (auto& [name, pool] : state.pools) pool.books.retired = true;
    for (const PoolSettings& settings : state.config.pools) {
        pool::Books& books = state.pools[settings.name].books;
        // New settings may well be the cure.
        if (to_compact_json(books.settings) != to_compact_json(settings)) pool::clear_failures(books);
        books.settings = settings;
        books.retired = false;
    }
    for (const auto& [name, pool] : state.pools) republish_workers(state, name);
    state.demand.reset();
}

void poll_pools(State& state) {
    for (auto& [name, pool] : state.pools) {
        if (!has_work(state, pool) || poll_due_at(state, pool) > state.now) continue;
        pool.polled_at = state.now;
        const pool::Books& books = pool.books;
        if (books.allocations.empty() && !books.retired) {
            if (books.retry_at > state.now || (books.settings.min_workers == 0 && demand_on(state, name) == 0))
                continue;
        }
        pool.busy = true;
        state.outbox.pool_calls.push_back({books.settings});
    }
}

std::optional<Time> next_pool_deadline(const State& state) {
    std::optional<Time> next;
    for (const auto& [name, pool] : state.pools) {
        if (has_work(state, pool)) next = std::min(next.value_or(Time::max()), poll_due_at(state, pool));
    }
    return next;
}

void on_listing(State& state, const std::string& name, const pool::Listing& listing,
                const std::map<int64_t, std::string>& last_output) {
    Pool& pool = state.pools.at(name);
    pool::Books& books = pool.books;
    pool.busy = false;
    pool.outage = listing.trouble ? listing.trouble->message : "";
    if (listing.trouble) return;

    std::set<int64_t> connected;
    for (const auto& [session, worker] : state.sessions) {
        if (state.workers.at(worker).record.spec.pool == name) connected.insert(books.number_of(worker).value_or(0));
    }
    const auto output_of = [&](int64_t number) { return last_output.contains(number) ? last_output.at(number) : ""; };
    for (const auto& departure : pool::observe(books, listing.allocations, connected, state.now)) {
        see_off(state, books, departure, output_of(departure.allocation.number));
    }
    give_back_latecomers(state, books, output_of);
    if (books.retired && books.allocations.empty()) {
        state.store.remove_record("pool", name);
        state.pools.erase(name);
        return;
    }
    republish_workers(state, name);
    schedule(state);
    act(state, pool);
    republish_workers(state, name);
    save(state, books);
}

void on_results(State& state, const std::string& name, const pool::Orders& orders, const pool::Results& results) {
    Pool& pool = state.pools.at(name);
    pool.busy = false;
    const bool was_troubled = pool.books.passing_troubles > 0;
    pool::record_results(pool.books, orders, results, state.now);
    if (results.cancel_trouble) pool.outage = results.cancel_trouble->message;
    // One that passes may last for days, so only its start is recorded.
    if (const auto& trouble = results.submitted.trouble; trouble && !(trouble->passing && was_troubled)) {
        record_event(state, {.kind = pool.books.paused ? "pool_paused" : "pool_failure",
                             .detail = name + ": " + trouble->message});
    }
    save(state, pool.books);
}

void resume_pool(State& state, const Caller& caller, const std::string& name) {
    require_admin(caller, "resume a pool");
    const auto pool = state.pools.find(name);
    if (pool == state.pools.end())
        fail(Fault::no_such_pool, "there is no pool named '{}'; `berth pools` lists them", name);
    pool::clear_failures(pool->second.books);
    save(state, pool->second.books);
    record_event(state, {caller.user, "pool_resumed", name});
}

void give_back_allocations(State& state) {
    for (auto& [name, pool] : state.pools) {
        for (pool::Allocation& allocation : pool.books.allocations) allocation.giving_back = true;
        pool.polled_at = {};
        save(state, pool.books);
    }
}

std::optional<std::string> pool_objection_to(const State& state, const std::string& pool, const std::string& worker) {
    const auto found = state.pools.find(pool);
    if (found == state.pools.end()) return fmt::format("pool {} is no longer in the config", pool);
    if (!found->second.books.number_of(worker))
        return fmt::format("this secret is only for the workers that pool {} rents", pool);
    return std::nullopt;
}

std::optional<sched::Lease> lease_of(const State& state, const Member& member) {
    const auto pool = state.pools.find(member.record.spec.pool);
    if (pool == state.pools.end()) return std::nullopt;
    const PoolSettings& settings = pool->second.books.settings;
    const auto& order = state.config.pools;
    const auto tier =
        static_cast<int>(std::ranges::find(order, settings.name, &PoolSettings::name) - order.begin()) + 1;
    return sched::Lease{tier, settings.worker_choice, member.ends_at, settings.least_remaining()};
}

bool pool_withholds_worker(State& state, const Member& member) {
    const Rental rental = rental_of(state, member);
    return rental && (rental.books->retired || rental.allocation->is_leaving());
}

bool pool_needs_worker(const State& state, const Member& member) {
    const auto pool = state.pools.find(member.record.spec.pool);
    if (pool == state.pools.end() || member.record.draining) return false;
    const pool::Books& books = pool->second.books;
    // One that is too near its end to take a job makes way for a new one.
    if (member.ends_at && state.now + books.settings.least_remaining() > *member.ends_at) return false;
    return std::ranges::count_if(books.allocations, &pool::Allocation::is_live) <= books.settings.min_workers;
}

void note_joined_worker(State& state, const Member& member) {
    const Rental rental = rental_of(state, member);
    if (rental.books == nullptr) return;
    pool::record_join(*rental.books, rental.books->number_of(member.record.spec.name).value(), state.now);
    save(state, *rental.books);
}

void note_idle_worker(State& state, const Member& member) {
    const Rental rental = rental_of(state, member);
    if (!rental) return;
    const WorkerSpec& spec = member.record.spec;
    rental.allocation->left = true;
    state.demand.reset();
    if (member.has_run_a_job) {
        if (!rental.books->retry_at) rental.books->failures = 0;
    } else if (member.cards_wanted == true && !spec.driver_trouble.empty()) {
        fail_pool(state, *rental.books, fmt::format("on worker {}, {}", spec.name, spec.driver_trouble), true);
    } else if (!member.record.draining && demand_on(state, spec.pool) > 0) {
        // Renting the same again would go on for ever.
        const std::string cards = spec.cards.empty()
                                      ? "no cards"
                                      : fmt::format("{} x {} with {}", spec.cards.size(), spec.cards[0].model,
                                                    format_size(spec.cards[0].vram));
        fail_pool(
            state, *rental.books,
            fmt::format("worker {} could take none of the waiting jobs, so it is not of the pool's shape: it has {} "
                        "CPUs, {} of memory and {}",
                        spec.name, format_cpus(spec.millicpus), format_size(spec.mem), cards),
            true);
    }
    save(state, *rental.books);
}

void note_leaving_worker(State& state, const Member& member) {
    if (const Rental rental = rental_of(state, member)) {
        rental.allocation->left = true;
        save(state, *rental.books);
    }
}

void note_silent_worker(State& state, const Member& member) {
    const Rental rental = rental_of(state, member);
    if (!rental || rental.allocation->giving_back) return;
    rental.allocation->giving_back = true;
    save(state, *rental.books);
}

std::string describe_host(State& state, const Member& member) {
    const Rental rental = rental_of(state, member);
    return rental ? fmt::format("its allocation ({})", rental.books->title(*rental.allocation)) : "its machine";
}

}  // namespace berth::core
