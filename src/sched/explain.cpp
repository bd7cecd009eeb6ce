#include "sched/explain.h"

#include "sched/bars.h"
#include "sched/describe.h"
#include "sched/room.h"

namespace berth::sched {
namespace {

// Among answers of the same fit, a later one of these says more about when the job will start.
enum class Source { worker, pool, pool_that_counts_on_it };

// The answer of one worker, or of a pool for the workers that it could rent, with what a summary needs of it.
struct Finding {
    const Node* node = nullptr;
    Assessment assessment;
    Obstacle obstacle;
    Source source = Source::worker;
};

Finding examine(const Scheduler& scheduler, const Node& node, const Ask& ask) {
    Finding finding{&node, scheduler.judge(node, ask)};
    const auto reason = finding.assessment.reason;
    if (!reason) {
        finding.obstacle.detail = "has room" + describe_cards(finding.assessment.claim, " on ");
    } else if (!finding.assessment.limit.empty()) {
        finding.obstacle.detail = finding.assessment.limit;
    } else {
        finding.obstacle = describe_obstacle(node, ask, *reason);
    }
    return finding;
}

PoolAnswer answer_without_a_seat(const PoolOffer& offer) {
    if (offer.vacancies == 0) return offer.when_full;
    if (offer.beyond_those.reason != Reason::pool_pending) return offer.beyond_those;
    return {Reason::pool_pending, fmt::format("pool {} can rent a worker for it, in its turn", offer.settings.name)};
}

Finding examine_pool(const Scheduler& scheduler, size_t pool, const Node& node, const Ask& ask, PoolSeat wanted) {
    const PoolOffer& offer = scheduler.pool_offers()[pool];
    Finding finding = examine(scheduler, node, ask);
    finding.source = Source::pool;
    if (finding.assessment.reason == Reason::allocation_too_short) {
        finding.obstacle.detail =
            fmt::format("with start-up and grace taken off its `time`, a job can have at most {}; lower --time",
                        format_duration(offer.settings.usable_time().value()));
    }
    if (finding.assessment.reason) return finding;
    if (offer.settings.max_workers == 0)
        return {&node, {Fit::never, Reason::pool_full}, {.detail = "its max_workers is 0"}, Source::pool};
    if (wanted == PoolSeat::left_open) {
        const PoolAnswer answer = answer_without_a_seat(offer);
        return {&node, {Fit::later, answer.reason}, {.detail = answer.detail}, Source::pool};
    }
    const Demand& demand = scheduler.demand(ask.now);
    const auto seat = demand.seats.find(ask.job);
    const bool is_seated = seat != demand.seats.end() && seat->second.pool == pool;
    const int worker = is_seated ? seat->second.worker : demand.workers[pool];
    const PoolAnswer& answer = worker >= offer.vacancies ? offer.when_full
                               : worker < std::ssize(offer.on_their_way)
                                   ? offer.on_their_way[static_cast<size_t>(worker)]
                                   : offer.beyond_those;
    return {&node,
            {Fit::later, answer.reason},
            {.detail = answer.detail},
            is_seated ? Source::pool_that_counts_on_it : Source::pool};
}

// Among workers that are too small in the same way, the largest is the one worth naming.
int64_t size_that_falls_short(const WorkerSpec& spec, std::optional<Reason> reason) {
    if (reason == Reason::too_few_cards) return std::ssize(spec.cards);
    if (reason == Reason::card_too_small) return std::ranges::max(spec.cards, {}, &Card::vram).vram;
    if (reason == Reason::too_few_cpus) return spec.millicpus;
    return reason == Reason::too_little_memory ? spec.mem : 0;
}

// The answer that comes nearest to starting the job, and so speaks for it. A pool that can rent for the job goes
// before any busy worker. Otherwise it is the one that passed the most checks, which is the order of Reason.
const Finding& nearest(const std::vector<Finding>& findings) {
    return *std::ranges::max_element(findings, {}, [](const Finding& finding) {
        const auto& [fit, reason, claim, limit] = finding.assessment;
        const bool is_pool = finding.source != Source::worker;
        const bool can_rent = is_pool && fit == Fit::later;
        return std::tuple(-static_cast<int>(fit), can_rent, can_rent ? std::nullopt : reason, finding.source,
                          is_pool ? 0 : size_that_falls_short(finding.node->spec, reason));
    });
}

// Prefixed with the worker's name, so that it can stand alone.
std::string located(const Finding& finding) {
    return fmt::format("{}: {}", finding.node->spec.name, finding.obstacle.detail);
}

std::string summarise_never(const Finding& finding, const Request& request, const Fleet& fleet) {
    if (finding.assessment.reason != Reason::host_pin) return located(finding);
    Strings names;
    for (const auto& [id, node] : fleet.nodes()) names.push_back(node.spec.name);
    return fmt::format("there is no such worker as '{}'{}", request.host, suggestion(request.host, names));
}

void suggest_remedy(Why& why, const Finding& finding, const Request& request) {
    const auto reason = finding.assessment.reason;
    if (reason == Reason::gpu_opt_out && !finding.node->spec.cards.empty()) {
        why.hints.push_back(
            fmt::format("switch them on with `berth workers set {} --gpu on`", finding.node->spec.name));
    } else if (reason == Reason::card_too_small && !request.split && request.gpus == 0) {
        Shape split{request};
        split.request.split = true;
        if (assess(*finding.node, {split, Policy{}, {}}).fit != Fit::never) {
            why.hints.emplace_back("--split would gather the memory from several cards, if the program can use them");
        }
    }
}

// The least tolerance, in twentieths, under which the job would start now.
void suggest_tolerance(Why& why, const Scheduler& scheduler, const std::vector<Finding>& findings, const Ask& ask) {
    Shape tolerant = ask.shape;
    for (Share tolerance = whole_card / 20; tolerance <= whole_card; tolerance += whole_card / 20) {
        tolerant.request.foreign_tolerance = tolerance;
        for (const Finding& finding : findings) {
            if (finding.assessment.fit != Fit::later || finding.node->readings.empty()) continue;
            if (scheduler.judge(*finding.node, scheduler.ask(tolerant, ask.now, ask.job)).fit != Fit::now) continue;
            why.hints.push_back(fmt::format(
                "with --foreign-tolerance {} it would start now, beside the outside process", format_share(tolerance)));
            return;
        }
    }
}

void add_expected_start(Why& why, const std::vector<Finding>& findings, const Ask& ask) {
    for (const Finding& finding : findings) {
        const Node& node = *finding.node;
        const auto reservation = std::ranges::find(node.reservations, ask.job, &Reservation::job);
        if (reservation == node.reservations.end()) continue;
        std::vector<JobId> in_the_way;
        for (const LaunchId launch : reservation->in_the_way) in_the_way.push_back(launch.job);
        const std::string jobs = name_jobs(ranges_of(in_the_way));
        why.expected_start = reservation->expected_start;
        if (reservation->preempts) {
            why.reason = Reason::preempting;
            why.summary = fmt::format("{}: it starts as soon as {} stopped", node.spec.name,
                                      jobs + (in_the_way.size() == 1 ? " has" : " have"));
            why.blocked_by = in_the_way;
        } else if (reservation->expected_start) {
            why.hints.push_back(fmt::format("it has reserved room on {}; expected start within {}", node.spec.name,
                                            format_duration(*reservation->expected_start - ask.now)));
        } else {
            why.hints.push_back(
                fmt::format("it has reserved room on {}; no expected start, as not all in its way ({}) "
                            "have a --time",
                            node.spec.name, jobs));
        }
        return;
    }
    bool waits_for_room = false;
    for (const Finding& finding : findings) {
        if (!finding.assessment.waits_only_for_room()) continue;
        waits_for_room = true;
        const auto start = plan_waiting(*finding.node, ask).value_or(Reservation{}).expected_start;
        if (start && (!why.expected_start || start < why.expected_start)) why.expected_start = start;
    }
    if (why.expected_start) {
        why.hints.push_back(fmt::format("expected start within {}, unless a job ahead of it takes that room",
                                        format_duration(*why.expected_start - ask.now)));
    } else if (waits_for_room) {
        why.hints.emplace_back("no expected start, as a job in its way has no --time");
    }
}

void suggest_resuming(Why& why, const std::vector<Finding>& findings, const Ask& ask) {
    for (const Finding& finding : findings) {
        const Node& node = *finding.node;
        const auto is_suspect = [&](const Card& card) {
            return node.suspicions.contains(card.uuid) && bar_on(node, card, ask.shape);
        };
        if (ask.request().wants_cards() && finding.assessment.fit == Fit::later &&
            std::ranges::any_of(node.spec.cards, is_suspect))
            why.hints.push_back(fmt::format("if its cards are sound, run `berth workers resume {}`", node.spec.name));
    }
}

std::vector<JobId> jobs_in_the_way(const std::vector<Finding>& findings) {
    std::set<JobId> jobs;
    for (const Finding& each : findings) jobs.insert(each.obstacle.jobs.begin(), each.obstacle.jobs.end());
    return {jobs.begin(), jobs.end()};
}

std::string summarise_later(const Finding& finding, const std::vector<Finding>& workers) {
    const std::string& name = finding.node->spec.name;
    const auto reason = finding.assessment.reason;
    if (finding.source != Source::worker) return finding.obstacle.detail;
    if (finding.assessment.waits_only_for_room() && reason != Reason::reserved && reason != Reason::job_limit &&
        !jobs_in_the_way(workers).empty())
        return fmt::format("will queue behind {} on {}", name_jobs(ranges_of(finding.obstacle.jobs)), name);
    if (reason != Reason::worker_offline) return located(finding);
    const bool only = std::ranges::count(workers, Fit::later, [](auto& each) { return each.assessment.fit; }) == 1;
    return only ? fmt::format("its only worker, {}, is offline", name) : "every worker that could run it is offline";
}

}  // namespace

Why explain(const Scheduler& scheduler, const Shape& shape, JobId job, Time now, PoolSeat seat) {
    const Ask ask = scheduler.ask(shape, now, job);
    std::vector<Finding> workers;
    for (const auto& [id, node] : scheduler.fleet().nodes()) workers.push_back(examine(scheduler, node, ask));
    const bool fits_now = !workers.empty() && nearest(workers).assessment.fit == Fit::now;
    const std::vector<Vacancy> pools = fits_now ? std::vector<Vacancy>() : scheduler.vacancies(now);
    std::vector<Finding> all = workers;
    for (size_t i = 0; i < pools.size(); ++i) all.push_back(examine_pool(scheduler, i, pools[i].worker, ask, seat));

    Why why{.verdict = Verdict::unschedulable,
            .reason = Reason::no_workers,
            .summary = "no worker has joined this server",
            .needs = describe_needs(shape.request)};
    if (all.empty()) return why;
    for (const Finding& each : all)
        why.workers.push_back(
            {each.node->spec.name, each.assessment.fit, each.assessment.reason, each.obstacle.detail});
    const Finding& finding = nearest(all);
    const Fit fit = finding.assessment.fit;
    why.reason = finding.assessment.reason;
    why.nearest_worker = finding.node->spec.name;
    if (const auto limit = scheduler.limit_on(ask); limit && (limit->for_ever || fit != Fit::never)) {
        why.verdict = limit->for_ever ? Verdict::unschedulable : Verdict::waiting;
        why.reason = limit->reason;
        why.summary = limit->detail;
    } else if (fit == Fit::never) {
        why.summary = summarise_never(finding, shape.request, scheduler.fleet());
        if (!workers.empty()) suggest_remedy(why, nearest(workers), shape.request);
    } else if (fit == Fit::now) {
        why.verdict = Verdict::startable;
        why.summary = located(finding);
    } else {
        why.verdict = Verdict::waiting;
        why.summary = summarise_later(finding, workers);
        why.blocked_by = jobs_in_the_way(workers);
        if (shape.request.gpus > 0) suggest_tolerance(why, scheduler, workers, ask);
        suggest_resuming(why, workers, ask);
        add_expected_start(why, workers, ask);
    }
    return why;
}

}  // namespace berth::sched
