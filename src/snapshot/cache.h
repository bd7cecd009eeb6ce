#pragma once

#include "snapshot/contents.h"

namespace berth::snapshot {

// The contents that one user's jobs have lately needed on a worker, a file each. Several processes may share it.
// Nothing is synced, since a content that does not match its digest is simply fetched again.
class Cache : public Keeping {
public:
    explicit Cache(os::Path directory) : directory_(std::move(directory)) {}

    bool has(const std::string& digest) override;
    std::string get(const std::string& digest) override;
    void put(const std::map<std::string, std::string>& compressed_by_digest) override;

    // Removes what was used longest ago, until it takes no more than `most` of the disk.
    void trim(Bytes most) const;

private:
    os::Path directory_;
};

}  // namespace berth::snapshot
