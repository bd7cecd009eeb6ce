// A job with --nodes needs a seat on each of several workers at once. One of a single node is a gang of one.
#pragma once

#include <map>
#include <vector>

#include "sched/assess.h"

namespace berth::sched {

// Workers that can run a job together have cards of one model. They are also all fixed, or all of one pool, since a
// cluster's nodes can seldom reach other machines.
struct Cohort {
    std::string pool;
    std::string model;

    auto operator<=>(const Cohort&) const = default;
};

// Of the cards that the request may use there.
Strings card_models_for(const Node& node, const Request& request);

// The same shape, kept to the worker's cards of that model. It fits only where the unchanged one does.
Shape kept_to_model(Shape shape, const Node& node, const std::string& model);

// Calls `visit(cohort, ask)` for each cohort that the worker is in, with the question to put to it as one of them.
template <class Visit>
void each_cohort(const Node& node, const Ask& ask, const Visit& visit) {
    if (ask.request().node_count() == 1) return visit(Cohort{}, ask);
    const Strings models = card_models_for(node, ask.request());
    if (models.size() <= 1) return visit(Cohort{node.spec.pool, models.empty() ? "" : models.front()}, ask);
    for (const std::string& model : models) {
        const Shape shape = kept_to_model(ask.shape, node, model);
        visit(Cohort{node.spec.pool, model}, Ask{shape, ask.policy, ask.now, ask.job, ask.mix});
    }
}

// Takes seats, the best first, until one cohort has as many as the job has nodes.
template <class Seat>
class Gathering {
public:
    explicit Gathering(const Request& request) : wanted_(static_cast<size_t>(request.node_count())) {}

    void add(const Cohort& cohort, Seat seat) {
        if (is_complete()) return;
        std::vector<Seat>& seats = by_cohort_[cohort];
        seats.push_back(std::move(seat));
        if (seats.size() == wanted_) complete_ = std::move(seats);
    }

    bool is_complete() const { return !complete_.empty(); }

    // Empty unless it is complete.
    std::vector<Seat> take() { return std::move(complete_); }

private:
    size_t wanted_;
    std::map<Cohort, std::vector<Seat>> by_cohort_;
    std::vector<Seat> complete_;
};

}  // namespace berth::sched
