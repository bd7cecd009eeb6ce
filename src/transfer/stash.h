#pragma once

#include <set>

#include "transfer/files.h"

namespace berth::transfer {

// Keeps a copy of a user's files on the server, to be sent on later. The server may be root, so it never makes a path,
// a link or a mode that a user has chosen. Each item is one private file, which is named by a digest of the item's path
// and holds a line of JSON and then the content.
class Stash : public Source, public Sink {
public:
    explicit Stash(os::Path directory) : directory_(std::move(directory)) {}

    // Makes it a durable copy of what the other end has now.
    void update_from(Wire& wire);
    bool was_interrupted() const;
    // Tells whoever it is sent to that more is missing.
    void add_trouble(std::string trouble) { trouble_ = std::move(trouble); }

    void each(const std::function<void(Item)>& visit) override;
    os::Fd open(const Item& item) override;

    std::optional<Bytes> consider(const Item& item) override;
    os::Fd open_part(const Item& item, Bytes offset) override;
    void finish(const Item& item, os::Fd part) override;

private:
    os::Path file_of(const Item& item) const;

    os::Path directory_;
    std::set<std::string> listed_;  // the names of the files that this update has had items for
    bool has_met_trouble_ = false;
    std::string trouble_;
};

}  // namespace berth::transfer
