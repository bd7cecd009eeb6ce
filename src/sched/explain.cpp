#include "sched/explain.h"

#include "sched/describe.h"
#include "sched/room.h"

namespace berth::sched {
namespace {

// One worker's answer with what a summary needs of it.
struct Finding {
    const Node* node = nullptr;
    Assessment assessment;
    Obstacle obstacle;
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

// The worker that comes nearest to starting the job.
const Finding& nearest(const std::vector<Finding>& findings) {
    return *std::ranges::max_element(findings, {}, [](const Finding& finding) {
        const WorkerSpec& spec = finding.node->spec;
        const auto reason = finding.assessment.reason;
        int64_t size = 0;  // among those that are too small, the largest
        if (reason == Reason::too_few_cards) size = std::ssize(spec.cards);
        if (reason == Reason::card_too_small) size = std::ranges::max(spec.cards, {}, &Card::vram).vram;
        if (reason == Reason::too_few_cpus) size = spec.millicpus;
        if (reason == Reason::too_little_memory) size = spec.mem;
        return std::tuple(-static_cast<int>(finding.assessment.fit), reason, size);
    });
}

// Prefixed with the worker's name, so that it can stand alone.
std::string located(const Finding& finding) {
    return fmt::format("{}: {}", finding.node->spec.name, finding.obstacle.detail);
}

void summarise_never(Why& why, const Finding& finding, const Request& request, const Fleet& fleet) {
    why.verdict = Verdict::unschedulable;
    why.summary = located(finding);
    if (why.reason == Reason::host_pin) {
        Strings names;
        for (const auto& [id, node] : fleet.nodes()) names.push_back(node.spec.name);
        why.summary = fmt::format("there is no such worker as '{}'{}", request.host, suggestion(request.host, names));
    } else if (why.reason == Reason::gpu_opt_out && !finding.node->spec.cards.empty()) {
        why.hints.push_back(
            fmt::format("switch them on with `berth workers set {} --gpu on`", finding.node->spec.name));
    } else if (why.reason == Reason::card_too_small && !request.split && request.gpus == 0) {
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
        const auto hold = std::ranges::find(node.holds, ask.job, &Hold::job);
        if (hold == node.holds.end()) continue;
        std::vector<JobId> in_the_way;
        for (const LaunchId launch : hold->in_the_way) in_the_way.push_back(launch.job);
        const std::string jobs = name_jobs(ranges_of(in_the_way));
        why.expected_start = hold->expected_start;
        if (hold->preempts) {
            why.reason = Reason::preempting;
            why.summary = fmt::format("{}: it starts as soon as {} stopped", node.spec.name,
                                      jobs + (in_the_way.size() == 1 ? " has" : " have"));
            why.blocked_by = in_the_way;
        } else if (hold->expected_start) {
            why.hints.push_back(fmt::format("it has reserved room on {}; expected start within {}", node.spec.name,
                                            format_duration(*hold->expected_start - ask.now)));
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
        const auto start = plan_waiting(*finding.node, ask).value_or(Hold{}).expected_start;
        if (start && (!why.expected_start || start < why.expected_start)) why.expected_start = start;
    }
    if (why.expected_start) {
        why.hints.push_back(fmt::format("expected start within {}, unless a job ahead of it takes that room",
                                        format_duration(*why.expected_start - ask.now)));
    } else if (waits_for_room) {
        why.hints.emplace_back("no expected start, as a job in its way has no --time");
    }
}

void summarise_later(Why& why, const Finding& finding, const std::vector<Finding>& findings) {
    std::set<JobId> in_the_way;
    for (const Finding& each : findings) in_the_way.insert(each.obstacle.jobs.begin(), each.obstacle.jobs.end());
    why.blocked_by.assign(in_the_way.begin(), in_the_way.end());
    why.summary = located(finding);
    if (finding.assessment.waits_only_for_room() && why.reason != Reason::reserved && !in_the_way.empty()) {
        why.summary = fmt::format("will queue behind {} on {}", name_jobs(ranges_of(finding.obstacle.jobs)),
                                  finding.node->spec.name);
    } else if (why.reason == Reason::worker_offline) {
        const bool only = std::ranges::count(findings, Fit::later, [](auto& each) { return each.assessment.fit; }) == 1;
        why.summary = only ? fmt::format("its only worker, {}, is offline", finding.node->spec.name)
                           : "every worker that could run it is offline";
    }
}

}  // namespace

void explain_limit(Why& why, const Limit& limit) {
    why.verdict = limit.for_ever ? Verdict::unschedulable : Verdict::waiting;
    why.reason = limit.reason;
    why.summary = limit.detail;
}

Why explain(const Scheduler& scheduler, const Shape& shape, JobId job, Time now) {
    Why why{.needs = describe_needs(shape.request)};
    const Ask ask = scheduler.ask(shape, now, job);
    std::vector<Finding> findings;
    for (const auto& [id, node] : scheduler.fleet().nodes()) {
        const Finding& finding = findings.emplace_back(examine(scheduler, node, ask));
        why.workers.push_back(
            {node.spec.name, finding.assessment.fit, finding.assessment.reason, finding.obstacle.detail});
    }
    const auto limit = scheduler.limit_on(ask);
    if (findings.empty()) {
        why.verdict = Verdict::unschedulable;
        why.reason = Reason::no_workers;
        why.summary = "no worker has joined this server";
        return why;
    }
    const Finding& finding = nearest(findings);
    why.reason = finding.assessment.reason;
    if (limit && (limit->for_ever || finding.assessment.fit != Fit::never)) {
        explain_limit(why, *limit);
    } else if (finding.assessment.fit == Fit::never) {
        summarise_never(why, finding, shape.request, scheduler.fleet());
    } else if (finding.assessment.fit == Fit::now) {
        why.verdict = Verdict::startable;
        why.summary = located(finding);
    } else {
        summarise_later(why, finding, findings);
        if (shape.request.gpus > 0) suggest_tolerance(why, scheduler, findings, ask);
        add_expected_start(why, findings, ask);
    }
    return why;
}

}  // namespace berth::sched
