#include "sched/queue.h"

namespace berth::sched {

void Queue::add(const Shape& shape, const Waiting& jobs) {
    lines_[shape].emplace(jobs.ids.last, jobs);
    ++version_;
}

void Queue::remove(const Shape& shape, IdRange ids) {
    const auto found = lines_.find(shape);
    if (found == lines_.end()) return;
    Line& line = found->second;
    for (auto entry = line.lower_bound(ids.first); entry != line.end() && entry->second.ids.overlaps(ids);) {
        ++version_;
        Waiting& jobs = entry->second;
        if (jobs.ids.first < ids.first) line.emplace(ids.first - 1, jobs).first->second.ids.last = ids.first - 1;
        if (jobs.ids.last > ids.last) {
            jobs.ids.first = ids.last + 1;
            break;
        }
        entry = line.erase(entry);
    }
    if (line.empty()) lines_.erase(found);
}

std::optional<Waiting> Queue::head(const Shape& shape) const {
    const auto line = lines_.find(shape);
    if (line == lines_.end()) return std::nullopt;
    Waiting job = line->second.begin()->second;
    job.ids.last = job.ids.first;
    return job;
}

}  // namespace berth::sched
