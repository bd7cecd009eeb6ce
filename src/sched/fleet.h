#pragma once

#include <map>
#include <string>
#include <vector>

#include "sched/node.h"

namespace berth::sched {

using NodeId = int;  // in order of joining, and never reused

// The workers, with a log of which changed when, so that a reader revisits only those.
class Fleet {
public:
    using Version = int64_t;

    NodeId find_or_add(const std::string& name);
    void remove(NodeId id);

    // Applies `edit`, then brings the node's ledger up to date.
    template <class Edit>
    void change(NodeId id, Edit&& edit) {
        Node& node = nodes_.at(id);
        std::forward<Edit>(edit)(node);
        node.recount();
        note_change(id);
    }

    const std::map<NodeId, Node>& nodes() const { return nodes_; }
    const Node& at(NodeId id) const { return nodes_.at(id); }
    std::optional<NodeId> id_of(const std::string& name) const;
    const Node* find(const std::string& name) const;

    Version version() const { return version_; }

    // A reader from before this version has missed a removal, and has to start afresh.
    Version last_removal() const { return last_removal_; }

    template <class Visit>
    void each_changed_since(Version version, const Visit& visit) const {
        for (auto entry = changes_.upper_bound(version); entry != changes_.end(); ++entry) visit(entry->second);
    }

private:
    void note_change(NodeId id);

    std::map<NodeId, Node> nodes_;
    std::map<std::string, NodeId> ids_;
    std::map<Version, NodeId> changes_;  // each node's latest
    std::map<NodeId, Version> changed_at_;
    NodeId next_id_ = 0;
    Version version_ = 0;
    Version last_removal_ = 0;
};

}  // namespace berth::sched
