#include "sched/assess.h"

#include "model/resources.h"
#include "sched/bars.h"
#include "sched/downtime.h"
#include "sched/offer.h"
#include "sched/place.h"

namespace berth::sched {
namespace {

bool names_one_of(const Strings& names, std::string_view wanted) {
    return std::ranges::any_of(names, [&](const std::string& name) { return equal_ignoring_case(name, wanted); });
}

bool outlasts_lease(const Node& node, const Ask& ask) {
    return ask.now > latest_start(node, ask.request()).value_or(Time::max());
}

// What rules a worker out before its size is looked at.
std::optional<Reason> constraint_objection(const Node& node, const Ask& ask) {
    const WorkerSpec& spec = node.spec;
    const Request& request = ask.request();
    if (!answers_to(spec, request.host)) return Reason::host_pin;
    if (!request.pool.empty() && request.pool != spec.pool) return Reason::pool_pin;
    if (spec.has_other_revision) return Reason::missing_ability;
    for (const auto& tag : request.tags) {
        if (!names_one_of(spec.tags, tag)) return Reason::missing_tag;
    }
    if (ask.policy.shared && spec.sole_user().value_or(request.user) != request.user) return Reason::no_user;
    if (request.wants_cards() || request.host == "any-gpu") {
        // The switch is blamed only where it is all that stands in the way.
        if (!spec.gpu && (spec.cards.empty() || place(spec, node.empty_load(), request, Packing::pack)))
            return Reason::gpu_opt_out;
        if (spec.cards.empty()) return spec.driver_trouble.empty() ? Reason::no_gpus : Reason::worker_fault;
    }
    if (outlasts_lease(node, ask)) return Reason::allocation_too_short;
    if (!ask.shape.tied_to_worker.empty() && ask.shape.tied_to_worker != spec.name) return Reason::service_elsewhere;
    if (const Refusal* refusal = refusal_by(node, ask.shape)) return refusal->reason;
    return std::nullopt;
}

// Why the request does not fit even the idle worker.
Reason size_objection(const Node& node, const Request& request) {
    const WorkerSpec& spec = node.spec;
    if (cards_fit(spec, node.empty_load(), request)) {
        return request.millicpus > spec.millicpus ? Reason::too_few_cpus : Reason::too_little_memory;
    }
    if (std::ssize(spec.cards) < request.least_cards()) return Reason::too_few_cards;
    int allowed = 0;
    Reason nearest_objection = Reason::device_pin;
    for (const Card& card : spec.cards) {
        if (const auto objection = card_objection(card, request)) {
            nearest_objection = std::max(nearest_objection, *objection);
        } else {
            ++allowed;
        }
    }
    return allowed < request.least_cards() ? nearest_objection : Reason::card_too_small;
}

bool needs_unreadable_cards(const Node& node, const Request& request) {
    return request.wants_cards() && !node.spec.driver_trouble.empty();
}

// Why cards that would have room for the job, once other jobs have ended, are not to be had.
std::optional<Reason> barred_cards_objection(const Node& node, const Shape& shape) {
    if (cards_fit(node.spec, with_bars(node.empty_load(), node, shape), shape.request)) return std::nullopt;
    std::optional<Reason> nearest;
    for (const Card& card : node.spec.cards) {
        if (!card_objection(card, shape.request)) nearest = std::max(nearest, bar_on(node, card, shape));
    }
    return nearest;
}

bool may_have_bars(const Node& node, const Shape& shape) {
    return !node.suspicions.empty() || has_failed_on(node, shape) || node.keep_offs.contains(shape.kept_off_batch);
}

// What the job, which fits the idle worker, waits for.
Reason shortage(const Node& node, const Shape& shape, Time now) {
    const Request& request = shape.request;
    if (node.state == WorkerState::offline) return Reason::worker_offline;
    if (node.state_at(now) == WorkerState::draining) return Reason::draining;
    if (is_closed_to(node, request, now)) return Reason::downtime;
    if (needs_unreadable_cards(node, request)) return Reason::worker_fault;
    if (const auto objection = may_have_bars(node, shape) ? barred_cards_objection(node, shape) : std::nullopt)
        return *objection;
    if (is_barred_from(node, shape)) return Reason::failing_there;
    if (!cards_fit(node.spec, with_bars(node.load, node, shape), request)) {
        return cards_fit(node.spec, with_bars(node.foreign_load(), node, shape), request) ? Reason::cards_busy
                                                                                          : Reason::foreign_memory;
    }
    if (request.millicpus > 0 && node.load.millicpus + request.millicpus > node.spec.millicpus)
        return Reason::cpus_busy;
    const Bytes memory = machine_memory_for(node.spec, request);
    if (memory > 0 && node.load.mem + memory > node.spec.mem) return Reason::memory_busy;
    const bool has_too_large_launches =
        request.launch_bytes > 0 && node.load.launch_bytes + request.launch_bytes > most_launch_bytes_on_a_worker;
    return node.load.jobs >= node.spec.max_jobs || has_too_large_launches ? Reason::job_limit : Reason::reserved;
}

// The jobs with reservations may start in any order, so each adds what it needs beyond the room of the jobs in its
// way, and none makes up for another. One more reservation therefore never lets another job in.
void add_reserved_room(const Node& node, const Ask& ask, std::vector<LaunchId> gone, Load& load) {
    for (const Reservation& reservation : node.reservations) {
        if (!binds(reservation, ask)) continue;
        const Load before = node.load_without(gone);
        std::ranges::copy(reservation.in_the_way, std::back_inserter(gone));
        Load after = node.load_without(gone);
        node.add_claim(after, reservation.claim);
        load.jobs += std::max(0, after.jobs - before.jobs);
        load.millicpus += std::max<Millicpus>(0, after.millicpus - before.millicpus);
        load.mem += std::max<Bytes>(0, after.mem - before.mem);
        load.launch_bytes += std::max<Bytes>(0, after.launch_bytes - before.launch_bytes);
        for (size_t i = 0; i < load.cards.size(); ++i)
            load.cards[i].jobs += std::max<Share>(0, after.cards[i].jobs - before.cards[i].jobs);
    }
}

std::optional<Claim> place_under(const Node& node, const Ask& ask, const Load& load) {
    const auto on = [&](const Load& taken) {
        return place(node.spec, taken, ask.request(), ask.policy.gpu_packing, ask.mix);
    };
    if (!may_have_bars(node, ask.shape)) return on(load);
    if (is_barred_from(node, ask.shape)) return std::nullopt;
    auto elsewhere = on(without_failed_cards(load, node, ask.shape));
    return elsewhere ? elsewhere : on(load);
}

// The same memory is a smaller share of a larger card, so this steers the request to each card in turn.
std::optional<Claim> smallest_claim(const WorkerSpec& spec, const Load& load, Request request) {
    std::optional<Claim> smallest = place(spec, load, request, Packing::pack);
    for (const Card& card : spec.cards) {
        request.prefer_devices = {card.index};
        auto claim = place(spec, load, request, Packing::pack);
        if (claim && (!smallest || claim->total_share() < smallest->total_share())) smallest = std::move(claim);
    }
    return smallest;
}

}  // namespace

bool Assessment::waits_only_for_room() const {
    return reason == Reason::cards_busy || reason == Reason::cpus_busy || reason == Reason::memory_busy ||
           reason == Reason::job_limit || reason == Reason::reserved || reason == Reason::card_doubted;
}

bool answers_to(const WorkerSpec& spec, std::string_view host) {
    const auto is_its_name = [&](const std::string& name) {
        return equal_ignoring_case(spec.name, name) || names_one_of(spec.aliases, name);
    };
    return !names_a_worker(host) || std::ranges::any_of(split(host, ","), is_its_name);
}

const Refusal* refusal_by(const Node& node, const Shape& shape) {
    const auto refusal = std::ranges::find_if(shape.refusals, [&](const Refusal& each) {
        return each.pool.empty() ? each.worker == node.spec.name : each.pool == node.spec.pool;
    });
    return refusal == shape.refusals.end() ? nullptr : &*refusal;
}

std::optional<Time> latest_start(const Node& node, const Request& request) {
    if (!node.terms || !node.terms->ends_at) return std::nullopt;
    return *node.terms->ends_at - request.time.value_or(node.terms->min_remaining);
}

std::optional<Time> answer_holds_until(const Node& node, const Request& request, Time now) {
    std::optional<Time> first;
    const auto consider = [&](std::optional<Time> time) {
        if (time && *time >= now) first = std::min(*time, first.value_or(*time));
    };
    consider(latest_start(node, request));
    if (node.downtime) consider(latest_start_before(*node.downtime, request));
    if (node.downtime && node.downtime->until) consider(*node.downtime->until - 1ms);
    return first;
}

bool binds(const Reservation& reservation, const Ask& ask) {
    const Request& request = ask.request();
    if (reservation.job == ask.job || request.priority > reservation.priority) return false;
    const bool backfills = request.time && reservation.expected_start &&
                           ask.now + *request.time + request.grace <= *reservation.expected_start;
    return !backfills;
}

Load load_after(const Node& node, const Ask& ask, std::span<const LaunchId> gone) {
    Load load = with_bars(node.load_without(gone), node, ask.shape);
    add_reserved_room(node, ask, {gone.begin(), gone.end()}, load);
    return load;
}

std::optional<Claim> place_after(const Node& node, const Ask& ask, std::span<const LaunchId> gone) {
    const bool is_plain = gone.empty() && node.reservations.empty() && !may_have_bars(node, ask.shape);
    return is_plain ? place_under(node, ask, node.load) : place_under(node, ask, load_after(node, ask, gone));
}

// A retry may get the card that it failed on, since on any other it might be over its quota for ever.
std::optional<Claim> smallest_claim_now(const Node& node, const Ask& ask) {
    return smallest_claim(node.spec, without_probed_cards(load_after(node, ask, {}), node, ask.shape), ask.request());
}

std::optional<Claim> smallest_claim_when_idle(const Node& node, const Request& request) {
    return smallest_claim(node.spec, node.empty_load(), request);
}

Assessment assess(const Node& node, const Ask& ask) {
    if (const auto objection = constraint_objection(node, ask)) {
        return {objection == Reason::worker_fault ? Fit::later : Fit::never, objection};
    }
    if (node.state == WorkerState::online && !is_closed_to(node, ask.request(), ask.now) &&
        !needs_unreadable_cards(node, ask.request())) {
        auto claim = place_after(node, ask, {});
        if (claim && !node.suspicions.empty()) {
            claim = place_under(node, ask, without_probed_cards(load_after(node, ask, {}), node, ask.shape));
            if (!claim) return {Fit::later, Reason::card_doubted};
        }
        if (claim) return {.fit = Fit::now, .claim = std::move(*claim)};
    }
    if (!place(node.spec, node.empty_load(), ask.request(), Packing::pack)) {
        return {Fit::never, size_objection(node, ask.request())};
    }
    return {Fit::later, shortage(node, ask.shape, ask.now)};
}

}  // namespace berth::sched
