#include "server/core/jobs/table/backlog.h"

#include "sched/crowd.h"

namespace berth::core {
namespace {

constexpr int64_t most_submissions = 250'000;
constexpr int64_t most_jobs = 100'000'000;
constexpr Bytes largest_size = 4 * gibibyte;
constexpr int64_t most_awaited_ranges = 1'000'000;
constexpr size_t most_families = 10'000;

sched::Shape family_of(const Job& jobs, const Batch& batch) {
    return sched::family_of(sched::Shape::in_batch(request_of(jobs, batch), batch.id(), batch.max_running));
}

[[noreturn]] void refuse(const Batch& batch, const std::string& limit) {
    fail(Fault::too_large,
         "that would put {} over the limit of {} unfinished at once; wait for some to end, or cancel some",
         batch.request.user, limit);
}

}  // namespace

void Backlog::count(const Batch& batch, int sign) {
    submissions_ += sign;
    size_ += sign * batch.size;
    awaited_ranges_ += sign * batch.count_awaited_ranges();
}

void Backlog::count(const Job& jobs, const Batch& batch, int sign) {
    jobs_ += sign * jobs.ids.size();
    running_ += jobs.state == JobState::running ? sign : 0;
    const auto family = jobs_by_family_.try_emplace(family_of(jobs, batch)).first;
    family->second += sign * jobs.ids.size();
    if (family->second == 0) jobs_by_family_.erase(family);
}

void Backlog::require_room_for(const Batch& batch) const {
    if (submissions_ >= most_submissions)
        refuse(batch, fmt::format("{} submissions (a batch counts as one)", most_submissions));
    if (size_ + batch.size > largest_size) refuse(batch, format_size(largest_size) + " of commands and environments");
    if (awaited_ranges_ + batch.count_awaited_ranges() > most_awaited_ranges)
        refuse(batch, fmt::format("{} dependencies (a range of ids counts as one)", most_awaited_ranges));
}

void Backlog::require_room_for(const Job& jobs, const Batch& batch) const {
    if (jobs_ + jobs.ids.size() > most_jobs) refuse(batch, fmt::format("{} jobs", most_jobs));
    if (jobs_by_family_.size() < most_families || jobs_by_family_.contains(family_of(jobs, batch))) return;
    refuse(batch, fmt::format("{} kinds of request (those that differ only in sizes, times and priority count as one)",
                              most_families));
}

}  // namespace berth::core
