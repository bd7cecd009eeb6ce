// Moving a snapshot's contents over a wire. The receiver leads: it sends a list of the digests that it lacks, and gets
// a frame of zstd for each. It ends with an empty list. So nothing is sent that it has, also after an interruption.
#pragma once

#include <map>

#include "snapshot/listing.h"
#include "transfer/wire.h"

namespace berth::snapshot {

// Contents are kept and sent in their compressed form.
std::string compress(std::string_view content);
// Throws unless the result has that digest and at most that size.
std::string expand(std::string_view compressed, const std::string& digest, Bytes most);

// Answers until the receiver has all that it wants.
void serve_contents(transfer::Wire& wire, const std::function<std::string(const std::string& digest)>& compressed_of);

// Where a receiver keeps contents from one snapshot to the next.
class Keeping {
public:
    virtual ~Keeping() = default;
    virtual bool has(const std::string& digest) = 0;
    // Throws if it has none.
    virtual std::string get(const std::string& digest) = 0;
    virtual void put(const std::map<std::string, std::string>& compressed_by_digest) = 0;
};

class Receiver {
public:
    // With no `keeping`, all comes over the wire.
    Receiver(transfer::Wire& wire, Keeping* keeping) : wire_(wire), keeping_(keeping) {}

    // Throws if the snapshot is malformed or past a limit.
    Tree read_tree(const std::string& digest);
    // Gives the chunks of these entries in order, each with its entry's place in `files`.
    void read_files(const std::vector<const Entry*>& files, const std::function<void(size_t, std::string)>& take);
    // Sees to it that all the tree's chunks are kept.
    void keep_files(const Tree& tree);
    void finish();

private:
    struct Wanted {
        const std::string* digest = nullptr;
        Bytes most = 0;
    };
    using Take = std::function<void(size_t, std::string)>;

    void fetch(const std::vector<Wanted>& all, const Take& take);
    void fetch_some(std::span<const Wanted> some, size_t first, const Take& take);
    void put_away();

    transfer::Wire& wire_;
    Keeping* keeping_;
    std::map<std::string, std::string> unkept_;  // gathered, so that a store syncs once for many
    Bytes unkept_size_ = 0;
};

}  // namespace berth::snapshot
