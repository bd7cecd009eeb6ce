#include "server/core/jobs/running/results.h"

#include "server/core/jobs/running/pruning.h"

namespace berth::core {

namespace {

// A worker's text is parsed like a job's, since it goes into replies as it is.
Reports checked(const Reports& history) {
    Reports sound{.stride = history.stride, .spared = history.spared};
    for (const Report& report : history.reports) {
        if (Results parsed = parse_results(report.json); parsed.objects.size() == 1 && report.number > sound.latest())
            sound.reports.push_back({report.number, std::move(parsed.objects.front())});
    }
    return sound;
}

}  // namespace

void take_results(JobTable& table, const std::string& worker, const api::NewResults& results) {
    if (results.json.empty() || std::ssize(results.json) > largest_results) return;
    const auto before = table.find(results.id.job);
    const auto is_its_start = [&](const Attempt& attempt) {
        return attempt.first_launch() == results.id.number && attempt.part(0).worker == worker;
    };
    if (!before || std::ranges::none_of(before->attempts, is_its_start)) return;
    // A superseded attempt still has its history.
    table.store().add_reports(results.id, checked(results.history));
    if (!table.running(results.id, worker)) return;
    const std::string own = parse_results(results.json).json;
    std::string merged = parse_results(table.store().results(before->id()) + '\n' + own).json;
    if (std::ssize(merged) > largest_results) merged = own;
    table.store().put_results(before->id(), merged);
    Job job = *before;
    job.has_results = true;
    job.attempts.back().result_keys = before->attempts.size() > 1 ? result_keys_of(own) : Strings();
    // Only those of the latest attempt are asked for.
    if (job.attempts.size() > 1) job.attempts.edit(job.attempts.size() - 2).result_keys = {};
    if (!before->has_results || job.attempts.back().result_keys != before->attempts.back().result_keys)
        table.update(*before, job);
    if (results.standing) take_standing(table, job, *results.standing);
}

Strings earlier_result_keys(const JobTable& table, const Job& job) {
    if (!job.has_results || job.attempts.size() < 2 || job.attempts.back().part(0).disk.empty()) return {};
    Strings keys = result_keys_of(table.store().results(job.id()));
    const std::set own(job.attempts.back().result_keys.begin(), job.attempts.back().result_keys.end());
    std::erase_if(keys, [&](const std::string& key) { return own.contains(key); });
    return keys;
}

}  // namespace berth::core
