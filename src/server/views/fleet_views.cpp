#include "server/views/fleet_views.h"

#include "sched/describe.h"
#include "sched/offer.h"
#include "server/core/jobs/running/attempt_text.h"

#include <cmath>

namespace berth::views {
namespace {

std::optional<Duration> idle_time_of(const core::State& state, LaunchId launch) {
    const auto meter = state.jobs.meters().find(launch);
    if (meter == state.jobs.meters().end() || meter->second.summary.idle_now == 0s) return std::nullopt;
    return meter->second.summary.idle_now;
}

std::vector<api::CardJob> jobs_on(const core::State& state, const sched::Node& node, size_t position) {
    const Card& card = node.spec.cards[position];
    const CardReading* reading = node.reading_of(card);
    std::vector<api::CardJob> jobs;
    for (const sched::RunningAttempt& attempt : node.attempts) {
        if (attempt.footprint[position] == 0) continue;
        const auto claim = std::ranges::find(attempt.claim.cards, card.uuid, &CardClaim::uuid);
        jobs.push_back({attempt.launch.job, claim == attempt.claim.cards.end() ? 0 : share_as_cards(claim->share),
                        share_as_cards(attempt.footprint[position]), sched::measured_use(reading, attempt.launch),
                        attempt.user, idle_time_of(state, attempt.launch)});
    }
    return jobs;
}

void add_condition(api::CardView& view, const core::State& state, const sched::Node& node) {
    const std::vector<CardUse>& samples = state.roster.at(node.spec.name).card_use;
    const auto use = std::ranges::find(samples, view.uuid, &CardUse::uuid);
    if (use != samples.end() && view.used_bytes && node.state != WorkerState::offline) {
        view.utilization = use->utilization;
        view.power_watts = use->power_watts;
        view.temperature = use->temperature;
    }
    const auto found = node.suspicions.find(view.uuid);
    if (found == node.suspicions.end()) return;
    const Suspicion& suspicion = found->second;
    view.health = suspicion.health;
    view.health_detail = sched::describe_suspicion(suspicion);
    if (suspicion.health == CardHealth::unhealthy) view.available = false;
}

std::vector<api::CardView> cards_of(const core::State& state, const sched::Node& node, const std::string& viewer) {
    const bool has_let_go = node.spec.driver_trouble == has_let_go_of_driver;
    const auto offers = sched::offers_for(node.spec, node.load, Request{});
    std::vector<api::CardView> views;
    for (size_t position = 0; position < node.spec.cards.size(); ++position) {
        const Card& card = node.spec.cards[position];
        // Rounded to a mebibyte, which hides that shares are rounded down.
        const auto bytes_of = [&](Share share) {
            return (scale(std::max<Share>(0, share), card.vram, whole_card) + mebibyte / 2) / mebibyte * mebibyte;
        };
        api::CardView view{.worker = node.spec.name,
                           .index = card.index,
                           .model = card.model,
                           .uuid = card.uuid,
                           .mode = card.mode,
                           .available = card.usable() && node.spec.gpu && node.state != WorkerState::offline &&
                                        (node.spec.driver_trouble.empty() || has_let_go),
                           .switched_off = !node.spec.gpu,
                           .driver_trouble = has_let_go ? std::nullopt : unless_empty(node.spec.driver_trouble),
                           .vram_bytes = card.vram,
                           .foreign_bytes = bytes_of(node.load.cards[position].foreign),
                           .jobs = jobs_on(state, node, position)};
        if (const auto offer = std::ranges::find(offers, position, &sched::Offer::position); offer != offers.end()) {
            view.free_bytes = bytes_of(offer->real_room);
            view.free_share = share_as_cards(std::max<Share>(0, offer->room));
        }
        if (const CardReading* reading = node.reading_of(card)) {
            Bytes used = reading->foreign + reading->unattributed;
            for (const MeasuredUse& use : reading->jobs) used += use.vram;
            view.used_bytes = used;
            view.foreign = reading->processes;
        }
        add_condition(view, state, node);
        view.draining = view.available && node.state_at(state.now()) == WorkerState::draining;
        view.available = view.available && !view.draining && !has_let_go;
        for (const sched::Reservation& reservation : node.reservations) {
            if (std::ranges::count(reservation.claim.cards, card.uuid, &CardClaim::uuid) > 0)
                view.reserved_for = reservation.job;
        }
        view.has_outsiders = node.load.cards[position].has_outsiders;
        if (state.config().policy.shared) view.only_for = node.spec.sole_user();
        view.is_free = !view.reserved_for && view.only_for.value_or(viewer) == viewer && view.available &&
                       view.jobs.empty() && view.free_share >= 1 && !view.has_outsiders;
        views.push_back(std::move(view));
    }
    return views;
}

api::WorkerView view_of(const core::State& state, const sched::Node& node, const std::string& viewer) {
    const WorkerSpec& spec = node.spec;
    const core::WorkerEntry& entry = state.roster.at(spec.name);
    api::WorkerView view{.name = spec.name,
                         .state = node.state_at(state.now()),
                         .pool = unless_empty(spec.pool),
                         .gpu = spec.gpu,
                         .cards = cards_of(state, node, viewer),
                         .host = spec.host,
                         .aliases = spec.aliases,
                         .tags = spec.tags,
                         .cpus = static_cast<double>(spec.millicpus) / 1000,
                         .cpus_claimed = static_cast<double>(node.load.millicpus) / 1000,
                         .mem_bytes = spec.mem,
                         .mem_claimed_bytes = node.load.mem,
                         .notes = spec.notes,
                         .driver_version = unless_empty(spec.driver_version),
                         .driver_trouble = unless_empty(spec.driver_trouble),

                         .ends_at = entry.ends_at,
                         .cgroups = spec.has_cgroups,
                         .why_no_cgroups = unless_empty(spec.why_no_cgroups),
                         .confines_devices = spec.confines_devices,
                         .shortcomings = spec.shortcomings,
                         .drain_reason = unless_empty(spec.drain_reason)};
    if (state.roster.is_connected(spec.name)) {
        view.last_seen = spec.local ? state.now() : entry.heard_at;
    } else if (entry.record.last_seen > Time()) {
        view.last_seen = entry.record.last_seen;
    }
    if (node.downtime && !node.downtime->is_over(state.now())) {
        view.down_from = node.downtime->from;
        view.down_until = node.downtime->until;
        view.notes.push_back("it is down " + sched::describe_downtime(*node.downtime, state.now()) +
                             (view.drain_reason ? ": " + *view.drain_reason : ""));
    } else if (view.drain_reason) {
        view.notes.push_back((view.state == WorkerState::offline ? "it is away: " : "it is draining: ") +
                             *view.drain_reason);
    }
    for (const sched::RunningAttempt& attempt : node.attempts) view.jobs.push_back(attempt.launch.job);
    if (!spec.driver_trouble.empty()) view.notes.push_back(spec.driver_trouble);
    if (spec.has_other_revision && state.roster.is_connected(spec.name))
        view.notes.push_back(advice_on_revision(spec.revision, own_revision));
    std::ranges::copy(spec.shortcomings, std::back_inserter(view.notes));
    for (const api::CardView& card : view.cards) {
        if (card.health_detail) view.notes.push_back(fmt::format("card {}: {}", card.index, *card.health_detail));
    }
    if (!spec.gpu) view.notes.emplace_back("its GPUs are switched off (gpu = false)");
    return view;
}

// The claims that run on the pool's workers, and those that it is renting more for.
std::vector<Claim> claims_on(const core::State& state, const std::string& pool) {
    const sched::Scheduler& scheduler = state.scheduler();
    std::vector<Claim> claims;
    for (const auto& [id, node] : scheduler.fleet().nodes()) {
        for (const sched::RunningAttempt& attempt : node.attempts) {
            if (node.spec.pool == pool) claims.push_back(attempt.claim);
        }
    }
    for (const auto& [job, seat] : scheduler.demand(state.now()).seats) {
        if (scheduler.pool_offers().at(seat.pool).settings.name == pool)
            std::ranges::copy(seat.claims, std::back_inserter(claims));
    }
    return claims;
}

// Each claim counts as one of as many as would fit a worker, if there were only that resource.
int64_t workers_for(const std::vector<Claim>& claims, int64_t capacity,
                    const std::function<int64_t(const Claim&)>& amount_of) {
    double workers = 0;
    for (const Claim& claim : claims) {
        const int64_t amount = amount_of(claim);
        const int64_t fitting = amount > 0 ? std::max<int64_t>(1, capacity / amount) : 0;
        if (fitting > 0) workers += 1 / static_cast<double>(fitting);
    }
    return static_cast<int64_t>(std::ceil(workers - 1e-6));
}

void add_limiting_resource(api::PoolView& view, const PoolSettings& pool, const std::vector<Claim>& claims) {
    const int64_t for_cards = workers_for(claims, pool.gpus * whole_card, &Claim::total_share);
    const int64_t for_cpus = workers_for(claims, pool.millicpus, &Claim::millicpus);
    const int64_t for_mem = workers_for(claims, pool.mem, &Claim::mem);
    if (for_cards == 0 || std::max(for_cpus, for_mem) <= for_cards) return;
    const bool is_cpus = for_cpus >= for_mem;
    view.limited_by = is_cpus ? "cpus" : "mem";
    view.limit_detail = fmt::format(
        "its jobs' cards would fit on {0}, but their --{1} takes {2}, since a worker has {3}; ask for less, or raise "
        "the pool's `{1}`",
        counted(for_cards, "worker"), *view.limited_by, std::max(for_cpus, for_mem),
        is_cpus ? format_cpus(pool.millicpus) : format_size(pool.mem));
}

std::optional<std::string> handover_trouble_on(const core::State& state, const std::string& worker) {
    const sched::Node* node = state.scheduler().fleet().find(worker);
    if (node == nullptr) return std::nullopt;
    for (const sched::RunningAttempt& attempt : node->attempts) {
        const auto job = attempt.stopping ? state.jobs.running(attempt.launch, worker) : std::nullopt;
        if (const auto trouble = job ? core::describe_handover_trouble(job->attempts.back()) : std::nullopt)
            return fmt::format("job {} has ended, but {}", job->id(), *trouble);
    }
    return std::nullopt;
}

api::PoolView view_of(const core::State& state, const core::Pool& pool) {
    const pool::PoolRecord& record = pool.record;
    api::PoolView view{.name = record.settings.name,
                       .demand = record.paused ? state.pools.demand_once_resumed(record.settings.name)
                                               : state.pools.demand_on(record.settings.name).workers,
                       .backend = code_of(record.settings.backend),
                       .max_workers = record.settings.max_workers};
    if (record.retry_at || !pool.outage.empty()) view.state = api::PoolState::backoff;
    if (record.paused) view.state = api::PoolState::paused;
    if (view.state != api::PoolState::ok) view.error = pool.outage.empty() ? record.error : pool.outage;
    if (view.state == api::PoolState::backoff) view.retry_at = record.retry_at;
    add_limiting_resource(view, record.settings, claims_on(state, view.name));
    for (std::string last_id; const pool::Allocation& allocation : record.allocations) {
        const bool has_started = allocation.joined || allocation.phase > pool::Phase::pending;
        if (!allocation.id.empty() && std::exchange(last_id, allocation.id) != allocation.id)
            (has_started ? view.running : view.pending).push_back(allocation.id);
        std::string status = allocation.status.empty() ? "submitted" : allocation.status;
        if (allocation.joined) status = "joined";
        if (allocation.is_leaving()) status = "leaving";
        if (!view.error) view.error = handover_trouble_on(state, record.worker_name(allocation.number));
        view.allocations.push_back(
            {record.worker_name(allocation.number), unless_empty(allocation.id), status, allocation.submitted_at});
    }
    return view;
}

}  // namespace

std::vector<api::WorkerView> view_workers(const core::State& state, const std::string& viewer) {
    std::vector<api::WorkerView> views;
    for (const auto& [name, entry] : state.roster.workers()) views.push_back(view_of(state, state.node(name), viewer));
    return views;
}

std::vector<api::CardView> view_cards(const core::State& state, const std::string& viewer) {
    std::vector<api::CardView> views;
    for (const auto& [name, entry] : state.roster.workers()) {
        std::ranges::move(cards_of(state, state.node(name), viewer), std::back_inserter(views));
    }
    return views;
}

std::vector<api::PoolView> view_pools(const core::State& state) {
    std::vector<api::PoolView> views;
    for (const PoolSettings& settings : state.config().pools)
        views.push_back(view_of(state, state.pools.all().at(settings.name)));
    for (const auto& [name, pool] : state.pools.all()) {
        if (pool.record.retired) views.push_back(view_of(state, pool));
    }
    return views;
}

}  // namespace berth::views
