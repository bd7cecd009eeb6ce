#include "sched/fleet.h"

namespace berth::sched {

NodeId Fleet::find_or_add(const std::string& name) {
    const auto [entry, is_new] = ids_.try_emplace(name, next_id_);
    if (is_new) nodes_[next_id_++].spec.name = name;
    return entry->second;
}

void Fleet::remove(NodeId id) {
    ids_.erase(nodes_.at(id).spec.name);
    nodes_.erase(id);
    changes_.erase(changed_at_[id]);
    changed_at_.erase(id);
    last_removal_ = ++version_;
}

std::optional<NodeId> Fleet::id_of(const std::string& name) const {
    const auto entry = ids_.find(name);
    return entry == ids_.end() ? std::nullopt : std::optional(entry->second);
}

const Node* Fleet::find(const std::string& name) const {
    const auto id = id_of(name);
    return id ? &at(*id) : nullptr;
}

void Fleet::note_change(NodeId id) {
    Version& changed_at = changed_at_[id];
    changes_.erase(changed_at);
    changed_at = ++version_;
    changes_.emplace_hint(changes_.end(), changed_at, id);
}

}  // namespace berth::sched
