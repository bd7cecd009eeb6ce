#include "sched/gang.h"

#include "sched/offer.h"
#include "sched/place.h"

namespace berth::sched {

Strings card_models_for(const Node& node, const Request& request) {
    Strings models;
    for (const Card& card : node.spec.cards) {
        if (request.wants_cards() && !contains(models, card.model) && !card_objection(card, request))
            models.push_back(card.model);
    }
    return models;
}

Shape kept_to_model(Shape shape, const Node& node, const std::string& model) {
    const WorkerSpec& spec = node.spec;
    const bool stays_in_a_group = spec.gpus_per_group > 0 && fits_in_an_empty_group(spec, shape.request);
    std::vector<int> devices;
    for (const Card& card : spec.cards) {
        if (card.model == model && !card_objection(card, shape.request)) devices.push_back(card.index);
    }
    shape.request.devices = devices;
    // The choice of a model must not let a job spread over groups of cards. One card is then too few for it.
    if (stays_in_a_group && !fits_in_an_empty_group(spec, shape.request)) shape.request.devices.resize(1);
    return shape;
}

}  // namespace berth::sched
