#include "server/core/jobs/waiting/clients.h"

namespace berth::core {

bool starts_again_if_needed(const JobTable& table, const Job& service) {
    return service.end && service.end->reason == EndReason::unneeded &&
           !table.batch(service.batch)->request.needs_its_client();
}

Job following_service(const JobTable& table, Job jobs, const Batch& batch) {
    const Endpoint* endpoint = batch.needs ? table.endpoint_of(*batch.needs) : nullptr;
    jobs.awaits_service =
        batch.needs && (endpoint == nullptr || table.services().at(*batch.needs).paused.contains(batch.id()));
    jobs.tied_to_worker = endpoint != nullptr && endpoint->is_loopback_only ? endpoint->worker : "";
    return jobs;
}

std::optional<JobEnd> end_for_lack_of_service(const JobTable& table, const Batch& batch) {
    if (!batch.needs || table.unfinished().overlaps(IdRange::only(*batch.needs))) return std::nullopt;
    const auto service = table.find(*batch.needs);
    if (service && starts_again_if_needed(table, *service)) return std::nullopt;
    const char* fate = !service                             ? "has been removed"
                       : service->state == JobState::failed ? "has failed"
                                                            : "was cancelled";
    return JobEnd{EndReason::dependency, table.now(), fmt::format("its service, job {}, {}", *batch.needs, fate),
                  batch.needs};
}

bool may_have_lacked_service(const Job& job, const Batch& batch) {
    const Outcome& outcome = job.attempts.back().deciding_part().outcome.value();
    if (!batch.needs || has_succeeded(outcome) || job.cancel_requested || batch.request.needs_its_client())
        return false;
    if (!outcome.stopped) return outcome.ending == Ending::exited || outcome.ending == Ending::signalled;
    // It may have hung on a request.
    return outcome.stopped == StopCause::idle ||
           (outcome.stopped == StopCause::timeout && request_of(job, batch).slices <= 1);
}

std::string describe_readiness(const JobTable& table, const Job& service) {
    if (const Endpoint* endpoint = table.endpoint_of(service.id())) {
        const ServiceEntry& entry = table.services().at(service.id());
        const auto linger = table.batch(service.batch)->service.value().linger;
        std::string text =
            fmt::format("ready on port {}{}", endpoint->port, endpoint->is_loopback_only ? ", of localhost only" : "");
        if (entry.unneeded_since && linger)
            text += fmt::format(", and is stopped in {} unless a job needs it",
                                format_duration(std::chrono::ceil<std::chrono::seconds>(*entry.unneeded_since +
                                                                                        *linger - table.now())));
        return text;
    }
    const Attempt& attempt = service.attempts.back();
    const auto entry = table.services().find(service.id());
    const bool is_probed = entry != table.services().end() && entry->second.latest &&
                           entry->second.latest->id.number == attempt.first_launch();
    if (!is_probed || entry->second.latest->trouble.empty()) return "not ready";
    return fmt::format("not ready {} after its start: {}",
                       format_duration(std::chrono::floor<std::chrono::seconds>(
                           std::max<Duration>(0s, table.now() - attempt.started_at()))),
                       entry->second.latest->trouble);
}

}  // namespace berth::core
