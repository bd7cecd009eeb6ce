#include "sched/queue.h"

namespace berth::sched {
namespace {

std::shared_ptr<const Shape> find_family(const Queue::Line& line, const Shape& family) {
    const QueuedRun* run = line.first_not([&](const QueuedRun& each) { return *each.family < family; });
    return run != nullptr && *run->family == family ? run->family : nullptr;
}

}  // namespace

void Queue::add(const Shape& shape, const Waiting& jobs) {
    Line& line = lines_[shape.request.user];
    Shape family = family_of(shape);
    auto known = find_family(line, family);
    line.insert(
        {known ? std::move(known) : std::make_shared<Shape>(std::move(family)), Amounts::of(shape.request), jobs});
    ++version_;
}

void Queue::remove(const Shape& shape, IdRange ids) {
    const auto found = lines_.find(shape.request.user);
    if (found == lines_.end()) return;
    Line& line = found->second;
    const QueuedRun from{find_family(line, family_of(shape)), Amounts::of(shape.request), {IdRange::only(ids.first)}};
    while (from.family) {
        const QueuedRun* next = line.first_not([&](const QueuedRun& run) { return run < from; });
        if (next == nullptr || next->family != from.family || next->amounts != from.amounts ||
            !next->jobs.ids.overlaps(ids))
            break;
        QueuedRun run = *next;
        line.erase(run);
        ++version_;
        for (const IdRange rest :
             {IdRange{run.jobs.ids.first, ids.first - 1}, IdRange{ids.last + 1, run.jobs.ids.last}}) {
            run.jobs.ids = rest;
            if (rest.size() > 0) line.insert(run);
        }
    }
    if (!line.root()) lines_.erase(found);
}

}  // namespace berth::sched
