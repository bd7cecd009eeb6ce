#include "sched/describe.h"

#include "sched/bars.h"
#include "sched/offer.h"
#include "sched/place.h"

namespace berth::sched {
namespace {

std::string list_indices(const std::vector<int>& indices) {
    Strings numbers;
    for (const int index : indices) numbers.push_back(std::to_string(index));
    return (indices.size() == 1 ? "card " : "cards ") + join(numbers, ",");
}

std::string cpus_phrase(Millicpus millicpus) {
    return format_cpus(millicpus) + (millicpus == 1000 ? " CPU" : " CPUs");
}

template <class Predicate>
std::vector<JobId> jobs_where(const Node& node, const Predicate& predicate) {
    std::vector<JobId> jobs;
    for (const RunningAttempt& attempt : node.attempts) {
        if (predicate(attempt)) jobs.push_back(attempt.launch.job);
    }
    return jobs;
}

std::string foreign_use(const Node& node, const Offer& offer) {
    const Bytes bytes = scale(node.load.cards[offer.position].foreign, offer.card->vram, whole_card);
    std::string text = format_size(bytes) + " in use outside berth";
    const CardReading* reading = node.reading_of(*offer.card);
    const auto strays = jobs_where(node, [&](const RunningAttempt& attempt) {
        return attempt.footprint[offer.position] == 0 && measured_use(reading, attempt.launch) >= least_stray_use;
    });
    if (!strays.empty()) text += fmt::format(" or by {}, which did not get this card", name_jobs(ranges_of(strays)));
    const auto& processes = reading->processes;
    if (processes.empty()) return text;
    return fmt::format("{} ({}{})", text, describe_process(processes.front()),
                       processes.size() > 1 ? fmt::format(", and {} more", processes.size() - 1) : "");
}

std::string card_state(const Node& node, const Offer& offer, const Request& request, const std::vector<JobId>& jobs) {
    const Share taken = node.load.cards[offer.position].jobs;
    const Share foreign = node.load.cards[offer.position].foreign;
    const bool by_bytes = request.vram > 0;
    const Share room = by_bytes ? std::min(offer.room, offer.real_room) : offer.room;
    const bool foreign_counts = foreign > 0 && (by_bytes || offer.room < whole_card - taken);
    Strings parts;
    if (!jobs.empty()) {
        const std::string free = by_bytes ? format_size(scale(room, offer.card->vram, whole_card)) : format_share(room);
        parts.push_back(
            fmt::format("{} ({})", room <= 0 ? "is full" : "has only " + free + " free", name_jobs(ranges_of(jobs))));
    }
    if (foreign_counts) parts.push_back("has " + foreign_use(node, offer));
    if (parts.empty()) parts.push_back("has only " + format_size(offer.card->vram - offer.card->driver_reserve));
    return fmt::format("card {} {}", offer.card->index, join(parts, " and "));
}

std::string describe_failures(const KeepOff* keep_off, Time now) {
    if (keep_off == nullptr) return "the job has just failed there, so it waits a little for another place";
    const auto left = std::chrono::ceil<std::chrono::seconds>(std::max(0ms, keep_off->until.value_or(now) - now));
    return fmt::format("{} jobs of this submission in a row have failed quickly there, while others ran elsewhere; {}",
                       keep_off->failures,
                       keep_off->until ? "one tries again within " + format_duration(left)
                                       : "one at a time may try, and a retry last");
}

Strings barred_cards(const Node& node, const Ask& ask) {
    Strings parts;
    for (const Card& card : node.spec.cards) {
        const auto suspicion = node.suspicions.find(card.uuid);
        if (!ask.request().wants_cards() || card_objection(card, ask.request())) continue;
        if (suspicion != node.suspicions.end()) {
            parts.push_back(fmt::format("card {} is {}", card.index, describe_suspicion(suspicion->second)));
        } else if (bar_on(node, card, ask.shape)) {
            parts.push_back(fmt::format("card {}: {}", card.index,
                                        describe_failures(keep_off_for(node, card.uuid, ask.shape), ask.now)));
        }
    }
    return parts;
}

Obstacle busy_cards(const Node& node, const Ask& ask) {
    const Request& request = ask.request();
    Obstacle obstacle;
    Strings parts;
    for (const Offer& offer : offers_for(node.spec, node.load, request)) {
        if (bar_on(node, *offer.card, ask.shape)) continue;
        if (request.whole_cards() > 0 ? offer.fits_whole() : offer.fits_part()) continue;
        const auto jobs =
            jobs_where(node, [&](const RunningAttempt& attempt) { return attempt.footprint[offer.position] > 0; });
        parts.push_back(card_state(node, offer, request, jobs));
        std::ranges::copy(jobs, std::back_inserter(obstacle.jobs));
    }
    std::ranges::move(barred_cards(node, ask), std::back_inserter(parts));
    if (node.spec.gpus_per_group > 1 && request.least_cards() > 1 &&
        request.least_cards() <= node.spec.gpus_per_group) {
        parts.push_back(fmt::format("it stays within a group of {} cards", node.spec.gpus_per_group));
    }
    obstacle.detail = join(parts, "; ");
    return obstacle;
}

Obstacle busy_resource(const std::string& free, const std::string& total, std::vector<JobId> jobs) {
    return {fmt::format("{} of its {} free ({})", free, total, name_jobs(ranges_of(jobs))), std::move(jobs)};
}

Obstacle held_room(const Node& node, const Ask& ask) {
    Obstacle obstacle;
    std::optional<Time> until;
    for (const Reservation& reservation : node.reservations) {
        if (!binds(reservation, ask)) continue;
        obstacle.jobs.push_back(reservation.job);
        until = reservation.expected_start;
    }
    obstacle.detail = "its room is reserved for " + name_jobs(ranges_of(obstacle.jobs));
    if (until && *until - ask.now > ask.request().grace) {
        obstacle.detail += fmt::format("; a --time under {} would fit before that",
                                       format_duration(*until - ask.now - ask.request().grace));
    }
    return obstacle;
}

std::string card_models(const WorkerSpec& spec) {
    Strings models;
    for (const Card& card : spec.cards) {
        if (!contains(models, card.model)) models.push_back(card.model);
    }
    return join(models, ", ");
}

std::string unusable_cards(const WorkerSpec& spec) {
    Strings parts;
    for (const Card& card : spec.cards) {
        if (card.usable()) continue;
        parts.push_back(fmt::format(
            "card {} {}", card.index,
            card.mode == CardMode::lost ? "is lost (it does not answer the driver)" : "is in PROHIBITED compute mode"));
    }
    return join(parts, "; ");
}

std::string small_cards(const Node& node, const Request& request) {
    std::vector<Bytes> sizes;
    for (const Offer& offer : offers_for(node.spec, node.empty_load(), request)) {
        sizes.push_back(offer.card->vram - offer.card->driver_reserve);
    }
    const Bytes largest = std::ranges::max(sizes);
    if (largest == 0) return "the memory of its cards is not known";
    if (largest < request.vram)
        return fmt::format("its largest card has {}, not {}", format_size(largest), format_size(request.vram));
    return fmt::format("fewer than {} of its cards have {}", request.least_cards(), format_size(request.vram));
}

std::string reason_for_drain(const Node& node) {
    return node.spec.drain_reason.empty() ? "" : ": " + node.spec.drain_reason;
}

std::string coming_downtime(const Node& node, const Ask& ask) {
    const Downtime& downtime = node.downtime.value();
    const auto room = std::chrono::floor<std::chrono::seconds>(downtime.from - ask.now - ask.request().grace);
    const std::string flags =
        room <= 0s ? ""
                   : fmt::format("; it could start there before that with a --time under {}, --preemptible or --slices",
                                 format_duration(room));
    return fmt::format("it is down {}{}{}", describe_downtime(downtime, ask.now), reason_for_drain(node), flags);
}

std::string lasting_obstacle(const Node& node, const Ask& ask, Reason reason) {
    const WorkerSpec& spec = node.spec;
    const Request& request = ask.request();
    const Refusal* refusal = refusal_by(node, ask.shape);
    if (refusal != nullptr && refusal->reason == reason) return refusal->detail;
    std::vector<int> indices;
    for (const Card& card : spec.cards) indices.push_back(card.index);
    switch (reason) {
        case Reason::host_pin:
            return "the job is pinned to " + request.host;
        case Reason::service_elsewhere:
            return "its service listens only on the localhost of another worker; have it listen on 0.0.0.0";
        case Reason::pool_pin:
            return "it is not in pool " + request.pool;
        case Reason::missing_ability:
            return advice_on_revision(spec.revision, own_revision);
        case Reason::missing_tag:
            return fmt::format("its tags are {}; the job needs {}", join(spec.tags, ","), join(request.tags, ","));
        case Reason::no_user:
            if (!spec.only_for.empty()) return fmt::format("its join token lets it take only {}'s jobs", spec.only_for);
            return fmt::format("it runs as {0}, not as root, so it takes only {0}'s jobs", spec.account);
        case Reason::gpu_opt_out:
            return "its GPUs are switched off (gpu = false)";
        case Reason::no_gpus:
            return "it has no GPUs" + (spec.notes.empty() ? "" : " (" + join(spec.notes, "; ") + ")");
        case Reason::device_pin:
            return fmt::format("it has {}; the job is pinned to {}", list_indices(indices),
                               list_indices(request.devices));
        case Reason::gpu_model:
            return fmt::format("it has {}; the job needs {} of {}", card_models(spec),
                               counted(request.least_cards(), "card"), join(request.gpu_models, " or "));
        case Reason::card_unusable:
            return unusable_cards(spec);
        case Reason::too_few_cards:
            if (std::ssize(indices) >= request.least_cards()) return "a job can use only one MIG slice";
            return fmt::format("it has {}, not {}", counted(std::ssize(indices), "card"), request.least_cards());
        case Reason::card_too_small:
            return small_cards(node, request);
        case Reason::too_few_cpus:
            return fmt::format("it has {}, not {}", cpus_phrase(spec.millicpus), format_cpus(request.millicpus));
        case Reason::too_little_memory:
            return fmt::format("it has {} of memory, not {}", format_size(spec.mem),
                               format_size(machine_memory_for(spec, request)));
        case Reason::allocation_too_short:
            return fmt::format("its allocation has {} left; the job needs {}",
                               format_duration(node.terms.value().ends_at.value() - ask.now),
                               format_duration(request.time.value_or(node.terms.value().min_remaining)));
        case Reason::worker_offline:
            return "it is offline" + reason_for_drain(node);
        case Reason::draining:
            if (node.state == WorkerState::draining || !node.downtime.value().until)
                return "it is draining and takes no new jobs" + reason_for_drain(node);
            return "it takes no new jobs " + describe_downtime(*node.downtime, ask.now) + reason_for_drain(node);
        case Reason::downtime:
            return coming_downtime(node, ask);
        case Reason::worker_fault:
            return "its cards take no job for now: " + spec.driver_trouble;
        default:
            return code_of(reason);
    }
}

}  // namespace

Obstacle describe_obstacle(const Node& node, const Ask& ask, Reason reason) {
    const WorkerSpec& spec = node.spec;
    switch (reason) {
        case Reason::cards_busy:
        case Reason::foreign_memory:
            return busy_cards(node, ask);
        case Reason::failing_there:
            if (is_barred_from(node, ask.shape)) return {describe_failures(keep_off_for(node, "", ask.shape), ask.now)};
            [[fallthrough]];
        case Reason::unhealthy:
        case Reason::card_doubted:
            return {join(barred_cards(node, ask), "; ")};
        case Reason::cpus_busy:
            return busy_resource(
                format_cpus(std::max<Millicpus>(0, spec.millicpus - node.load.millicpus)), cpus_phrase(spec.millicpus),
                jobs_where(node, [](const RunningAttempt& attempt) { return attempt.claim.millicpus > 0; }));
        case Reason::memory_busy:
            return busy_resource(
                format_size(std::max<Bytes>(0, spec.mem - node.load.mem)), format_size(spec.mem) + " of memory",
                jobs_where(node, [](const RunningAttempt& attempt) { return attempt.claim.machine_memory() > 0; }));
        case Reason::job_limit:
            if (node.load.jobs < spec.max_jobs) {
                return {fmt::format("the commands and environments of its jobs are at their limit of {}",
                                    format_size(most_launch_bytes_on_a_worker)),
                        jobs_where(node, [](const RunningAttempt& attempt) { return attempt.claim.launch_bytes > 0; })};
            }
            return {fmt::format("it runs {}, which is its limit (max_jobs)", counted(node.load.jobs, "job")),
                    jobs_where(node, [](const RunningAttempt& /*attempt*/) { return true; })};
        case Reason::reserved:
            return held_room(node, ask);
        default:
            break;
    }
    const bool is_also_off =
        !spec.gpu && ask.request().wants_cards() && reason > Reason::no_gpus && reason != Reason::gpu_opt_out;
    return {lasting_obstacle(node, ask, reason) +
            (is_also_off ? "; its GPUs are also switched off (gpu = false)" : "")};
}

std::string describe_downtime(const Downtime& downtime, Time now) {
    const std::string end = "until " + (downtime.until ? format_for_reader(*downtime.until) : "it is resumed");
    return now < downtime.from ? fmt::format("from {} {}", format_for_reader(downtime.from), end) : end;
}

std::string describe_suspicion(const Suspicion& suspicion) {
    return (suspicion.health == CardHealth::unhealthy ? "set aside as unhealthy: " : "being probed: ") +
           suspicion.cause;
}

std::string describe_needs(const Request& request) {
    std::string cards;
    if (request.gpus >= whole_card) {
        cards = format_share(request.gpus) + (request.gpus == whole_card ? " card" : " cards");
    } else if (request.gpus > 0) {
        cards = format_share(request.gpus) + " of a card";
    }
    if (request.vram > 0) {
        cards += request.gpus == 0
                     ? format_size(request.vram) + " of GPU memory"
                     : fmt::format(" with {}{}", format_size(request.vram), request.least_cards() > 1 ? " each" : "");
    }
    if (request.sizing == Sizing::probe) cards += " (--vram auto: until its kind is measured)";
    if (request.sizing == Sizing::measured) cards += " (--vram auto: measured)";
    if (request.sizing == Sizing::unmeasured)
        cards += " (--vram auto: the memory of its processes cannot be measured, or they end too soon for that)";
    Strings parts;
    if (!cards.empty()) {
        if (!request.gpu_models.empty()) cards += " (" + join(request.gpu_models, " or ") + ")";
        if (!request.devices.empty()) cards += " on " + list_indices(request.devices);
        parts.push_back(cards);
    }
    if (cards.empty() || request.millicpus != 1000) parts.push_back(cpus_phrase(request.millicpus));
    if (request.mem > 0) parts.push_back(format_size(request.mem) + " of memory");
    return join(parts, " and ") + (request.nodes > 1 ? fmt::format(" on each of {} nodes", request.nodes) : "");
}

std::string name_workers(Strings names) {
    constexpr size_t most_named = 4;
    const size_t count = names.size();
    names.resize(std::min(count, most_named));
    return join(names, ", ") + (count > most_named ? fmt::format(" and {} more", count - most_named) : "");
}

std::string describe_cards(const Claim& claim, std::string_view prefix) {
    std::vector<int> indices;
    for (const CardClaim& card : claim.cards) indices.push_back(card.index);
    return indices.empty() ? "" : std::string(prefix) + list_indices(indices);
}

}  // namespace berth::sched
