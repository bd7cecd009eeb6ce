#include "core/common/part.h"

namespace berth::core {

const sched::Node& Part::node(const std::string& worker) const {
    const sched::Fleet& fleet = shared_.scheduler.fleet();
    return fleet.at(fleet.id_of(worker).value());
}

void Part::record_event(const EventNote& note, std::optional<IdRange> ids) {
    Event event{.at = now(), .actor = note.actor, .kind = note.kind, .detail = note.detail};
    if (ids) {
        event.first_id = ids->first;
        event.last_id = ids->last;
    }
    store().add_event(event);
    shared_.outbox.has_events = true;
}

void Part::tell(const std::string& worker, api::ToWorker message) {
    if (const Session* session = sessions().of(worker))
        shared_.outbox.messages.emplace_back(session->id, std::move(message));
}

}  // namespace berth::core
