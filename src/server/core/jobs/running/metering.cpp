#include "server/core/jobs/running/metering.h"

#include <algorithm>

#include "model/job_notes.h"
#include "server/core/jobs/running/callbacks.h"
#include "server/core/jobs/running/dispatch.h"
#include "server/core/jobs/running/warnings.h"

namespace berth::core {
namespace {

constexpr Duration shortest_pause_between_saves = 5min;

// After a restart, it goes on from what was stored.
Meter& meter_for(JobTable& table, LaunchId launch) {
    if (const auto known = table.meters().find(launch); known != table.meters().end()) return known->second;
    const Job job = table.get(launch.job);
    const auto batch = table.batch(job.batch);
    return table.meters()[launch] = {.summary = job.part(launch).use.value_or(UseSummary{}),
                                     .history = table.store().samples(launch).value_or(UseHistory{}),
                                     .saved_at = table.now(),
                                     .idle_timeout = request_of(job, *batch).idle_timeout,
                                     .is_in_background = job.part(launch).is_in_background,
                                     .wants_warnings = !batch->notify.bytes.empty() || batch->request.needs_terminal};
}

std::optional<Bytes> vram_of(const sched::Node& node, LaunchId launch) {
    std::optional<Bytes> total;
    for (const CardReading& reading : node.readings) {
        if (const auto used = sched::measured_use(&reading, launch)) total = total.value_or(0) + *used;
    }
    return total;
}

// The event for a note that is among `after` but not `before`.
EventNote news_among(const std::vector<JobNote>& before, const std::vector<JobNote>& after) {
    for (const JobNote& note : after) {
        if (std::ranges::count(before, note.code, &JobNote::code) == 0)
            return {.kind = note.code == code_of(NoteCode::idle) ? "idle" : "overuse", .detail = note.text};
    }
    return {};
}

void save(JobTable& table, LaunchId launch, const EventNote& note = {}, std::optional<StopCause> stop = {}) {
    Meter& meter = table.meters().at(launch);
    meter.saved_at = table.now();
    meter.saved_peak_mem = meter.summary.peak_mem.value_or(0);
    table.store().put_samples(launch, meter.history);
    const Job job = table.get(launch.job);
    if (stop) {
        stop_for_part(table, job, table.with_latest_use(job), launch, *stop, note);
    } else {
        table.update(job, table.with_latest_use(job), note);
    }
}

// One rank may well wait while another evaluates or saves.
bool are_all_ranks_idle(const JobTable& table, JobId id, Duration timeout) {
    const Job job = table.get(id);
    return std::ranges::all_of(job.attempts.back().parts, [&](const AttemptPart& part) {
        const auto meter = table.meters().find(job.launch_of(part));
        return part.outcome || part.vacated ||
               (meter != table.meters().end() && meter->second.latest.idle_for >= timeout);
    });
}

// What a script has left in the background may be no work at all, but a `tail -f` or a monitor that never ends.
bool has_no_work_left(Meter& meter, std::optional<Bytes> vram, Time now) {
    constexpr double least_cpus_of_work = 0.05;
    const JobUse& sample = meter.latest;
    // Work that comes in bursts is judged by its mean over the stretch.
    meter.cpu_seconds_since_work += sample.cpus.value_or(0) * as_seconds(sample.span);
    const bool has_used_cpu = meter.cpu_seconds_since_work >= least_cpus_of_work * as_seconds(patience_with_background);
    const bool is_busy = sample.cpus >= least_cpus_of_work;
    if (!meter.worked_at || vram > 0 || sample.gpu_utilization > 0 || has_used_cpu) {
        meter.worked_at = now;
        meter.cpu_seconds_since_work = 0;
    }
    return !is_busy && now - *meter.worked_at >= patience_with_background;
}

// It is true if the meter has to be stored, so that nothing is told twice.
bool tell_listeners(JobTable& table, const sched::RunningAttempt& attempt, Meter& meter, bool was_idle,
                    Duration timeout) {
    const JobId id = attempt.launch.job;
    const bool turns_idle = !was_idle && meter.summary.idle_now > 0s;
    if (turns_idle)
        notify(table, table.get(id), "idle",
               "is idle: its cards have done nothing for " + format_duration(meter.summary.idle_now));
    const Duration warn_after = idle_time_until_warning(timeout);
    const bool is_near_stop = meter.latest.idle_for >= warn_after && are_all_ranks_idle(table, id, warn_after);
    return warn_of_stops(table, attempt, meter.summary,
                         is_near_stop ? std::optional(timeout - meter.latest.idle_for) : std::nullopt) ||
           turns_idle;
}

void take_sample(JobTable& table, const sched::Node& node, const sched::RunningAttempt& attempt, const JobUse& sample) {
    Meter& meter = meter_for(table, sample.launch);
    const Duration idle_timeout =
        idle_timeout_under(table.config().policy, meter.idle_timeout).value_or(Duration::max());
    const std::vector<JobNote> notes_before = notes_on_use(attempt.claim, meter.summary, false);
    // One sample can be off, as when processes come and go while they are counted.
    const bool stays_over_mem = attempt.claim.mem > 0 && std::min(meter.latest.mem, sample.mem) > attempt.claim.mem;
    const bool was_idle = meter.summary.idle_now > 0s;
    meter.latest = sample;
    meter.sampled_at = table.now();
    meter.summary.add(sample, std::min(node.spec.idle_after, idle_timeout), table.now());
    meter.history.add(
        {table.now(), sample.span, sample.gpu_utilization, sample.cpus, sample.mem, vram_of(node, sample.launch)});

    std::optional<StopCause> stop;
    if (sample.idle_for >= idle_timeout && are_all_ranks_idle(table, sample.launch.job, idle_timeout))
        stop = StopCause::idle;
    if (meter.is_in_background && has_no_work_left(meter, vram_of(node, sample.launch), table.now()))
        stop = StopCause::idle;
    if (node.spec.mem_overuse == Overuse::stop && stays_over_mem) stop = StopCause::mem_exceeded;
    const EventNote news = news_among(notes_before, notes_on_use(attempt.claim, meter.summary, false));
    const bool has_told =
        meter.wants_warnings && attempt.rank == 0 && tell_listeners(table, attempt, meter, was_idle, idle_timeout);
    const Duration pause = std::max(shortest_pause_between_saves, 2 * meter.history.step);
    // A crash of the server must not lose a peak, while a slow rise must not cost a write for each sample.
    const bool has_new_peak = sample.mem > meter.saved_peak_mem + std::max(meter.saved_peak_mem / 20, 64 * mebibyte);
    if (stop || has_told || has_new_peak || !news.kind.empty() ||
        std::chrono::abs(table.now() - meter.saved_at) >= pause)
        save(table, sample.launch, news, stop);
}

}  // namespace

// On a shared server, a job cannot give itself longer than the admin allows.
std::optional<Duration> idle_timeout_under(const Policy& policy, std::optional<Duration> own) {
    const bool is_bound = policy.shared && policy.job_idle_timeout && (own == 0s || own > policy.job_idle_timeout);
    if (!own || is_bound) return policy.job_idle_timeout;
    return own == 0s ? std::nullopt : own;
}

void take_samples(JobTable& table, const std::string& worker, const std::vector<JobUse>& samples) {
    const sched::Node& node = table.node(worker);
    for (const JobUse& sample : samples) {
        // One that is stopping may be an orphan, whose job has moved on.
        const sched::RunningAttempt* attempt = node.attempt(sample.launch);
        if (attempt != nullptr && !attempt->stopping) take_sample(table, node, *attempt, sample);
    }
}

void save_meters(JobTable& table) {
    for (const auto& [launch, meter] : table.meters()) save(table, launch);
}

}  // namespace berth::core
