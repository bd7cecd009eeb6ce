#include "sched/crowd.h"

namespace berth::sched {
namespace {

Shape with_amounts(Shape shape, const Amounts& amounts) {
    Request& request = shape.request;
    request.gpus = amounts.gpus;
    request.millicpus = amounts.millicpus;
    request.mem = amounts.mem;
    request.vram = amounts.vram;
    request.time = amounts.time;
    request.grace = amounts.grace;
    request.priority = amounts.priority;
    return shape;
}

// Having no time limit counts as a long one before a reservation, but can count as a short one in an allocation.
std::optional<Duration> easier_time(std::optional<Duration> one, std::optional<Duration> other) {
    if (!one && !other) return std::nullopt;
    return std::min(one.value_or(0s), other.value_or(0s));
}

}  // namespace

Amounts Amounts::of(const Request& request) {
    return {request.gpus, request.millicpus, request.mem, request.vram, request.time, request.grace, request.priority};
}

Shape family_of(Shape shape) {
    const auto time = shape.request.time ? std::optional<Duration>(0s) : std::nullopt;
    return with_amounts(std::move(shape), {.time = time});
}

Shape QueuedRun::shape() const {
    return with_amounts(*family, amounts);
}

bool QueuedRun::operator<(const QueuedRun& other) const {
    if (family != other.family) return *family < *other.family;
    return std::tie(amounts, jobs.ids.last) < std::tie(other.amounts, other.jobs.ids.last);
}

Crowd::Crowd(const QueuedRun& run)
    : first_family_(run.family.get()),
      last_family_(first_family_),
      easiest_(run.amounts),
      most_gpus_(run.amounts.gpus),
      most_vram_(run.amounts.vram),
      most_nodes_(run.family->request.node_count()),
      oldest_(Precedence::of(run.amounts.priority, run.jobs, QueueOrder::age)),
      shortest_(Precedence::of(run.amounts.priority, run.jobs, QueueOrder::shortest)),
      any_splits_(run.family->request.split),
      any_has_own_tolerance_(run.family->request.foreign_tolerance.has_value()),
      any_is_a_client_(run.family->service != 0) {}

Crowd Crowd::followed_by(const Crowd& next) const {
    Crowd both = *this;
    both.last_family_ = next.last_family_;
    both.easiest_ = {
        std::min(easiest_.gpus, next.easiest_.gpus),        std::min(easiest_.millicpus, next.easiest_.millicpus),
        std::min(easiest_.mem, next.easiest_.mem),          std::min(easiest_.vram, next.easiest_.vram),
        easier_time(easiest_.time, next.easiest_.time),     std::min(easiest_.grace, next.easiest_.grace),
        std::max(easiest_.priority, next.easiest_.priority)};
    both.most_gpus_ = std::max(most_gpus_, next.most_gpus_);
    both.most_vram_ = std::max(most_vram_, next.most_vram_);
    both.most_nodes_ = std::max(most_nodes_, next.most_nodes_);
    both.oldest_ = std::min(oldest_, next.oldest_);
    both.shortest_ = std::min(shortest_, next.shortest_);
    both.families_ += next.families_ - (last_family_ == next.first_family_ ? 1 : 0);
    both.has_equal_amounts_ = has_equal_amounts_ && next.has_equal_amounts_ && easiest_ == next.easiest_;
    both.any_splits_ = any_splits_ || next.any_splits_;
    both.any_has_own_tolerance_ = any_has_own_tolerance_ || next.any_has_own_tolerance_;
    both.any_is_a_client_ = any_is_a_client_ || next.any_is_a_client_;
    return both;
}

// Across families it drops every constraint, since each of them can only rule workers or cards out. A job that is
// preemptible may start closest to a downtime, and a service's client may use quota that is kept.
Shape Crowd::easiest() const {
    if (families_ == 1) return with_amounts(*first_family_, easiest_);
    const auto tolerance = any_has_own_tolerance_ ? std::optional(whole_card) : std::nullopt;
    return with_amounts({.request = {.split = any_splits_,
                                     .foreign_tolerance = tolerance,
                                     .preemptible = true,
                                     .user = first_family_->request.user},
                         .service = any_is_a_client_ ? last_possible_id : 0},
                        easiest_);
}

std::optional<Request> Crowd::largest() const {
    if (families_ > 1) return std::nullopt;
    return with_amounts(*first_family_, {.gpus = most_gpus_, .vram = most_vram_}).request;
}

}  // namespace berth::sched
