// The part of the job table that knows which jobs are services, and who needs them.
#include "server/core/jobs/table/table.h"

namespace berth::core {

// For jobs that have just been stored or loaded, also ended ones.
void JobTable::index_service(const Job& jobs, const Batch& batch) {
    if (batch.service) {
        if (jobs.state == JobState::running || jobs.has_been_needed) services_.try_emplace(jobs.id());
        for (auto entry = services_.lower_bound(jobs.id()); entry != services_.end() && entry->first <= jobs.ids.last;
             ++entry)
            request_service_review(entry->first);
        jobs.makes_way_for ? void(making_way_[jobs.id()] = *jobs.makes_way_for) : void(making_way_.erase(jobs.id()));
    }
    if (!batch.needs) return;
    ServiceEntry& entry = services_[*batch.needs];
    const bool awaits_verdict = jobs.state == JobState::running && jobs.attempts.back().ended_at();
    awaits_verdict ? void(entry.failed_clients.try_emplace(jobs.id(), FailedClient{batch.id()}))
                   : void(entry.failed_clients.erase(jobs.id()));
    const bool is_news =
        unfinished_.overlaps(batch.ids) ? entry.clients.insert(batch.id()).second : entry.clients.erase(batch.id()) > 0;
    if (is_news || awaits_verdict || !unfinished_.overlaps(IdRange::only(*batch.needs)))
        request_service_review(*batch.needs);
}

void JobTable::note_silence(const std::string& worker) {
    for (auto& [id, service] : services_) service.is_down = service.is_down || service.worker == worker;
}

const Endpoint* JobTable::endpoint_of(JobId service) const {
    const auto entry = services_.find(service);
    return entry == services_.end() || !entry->second.endpoint ? nullptr : &*entry->second.endpoint;
}

std::optional<JobId> JobTable::take_service_to_review() {
    if (services_to_review_.empty()) return std::nullopt;
    return services_to_review_.extract(services_to_review_.begin()).value();
}

}  // namespace berth::core
