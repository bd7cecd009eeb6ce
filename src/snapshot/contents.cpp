#include "snapshot/contents.h"

#include <zstd.h>

#include <set>

#include "base/digest.h"
#include "base/json_mapping.h"
#include "transfer/folder.h"

namespace berth::snapshot {

namespace {

constexpr size_t digests_in_a_request = 1024;
constexpr Bytes most_unkept = 2 * mebibyte;

// One listing can be named many times over, so a tree can be far larger than what was sent of it.
class TreeBudget {
public:
    void spend(const Node& node) {
        files_ += node.entry.kind == Kind::file || node.entry.kind == Kind::link ? 1 : 0;
        bytes_ += node.entry.size;
        spend_text(node.path.size() + node.entry.target.bytes.size());
        if (++entries_ > most_entries || files_ > most_files || bytes_ > largest_snapshot) refuse();
        if (!transfer::is_plain_path(node.path)) fail(Fault::too_large, "a path in the snapshot is too long");
    }

    void spend_text(size_t size) {
        text_ += static_cast<Bytes>(size);
        if (text_ > 2 * largest_listing) refuse();
    }

private:
    [[noreturn]] static void refuse() {
        fail(Fault::too_large, "the snapshot is over the limit of {} or {} files", format_size(largest_snapshot),
             most_files);
    }

    int64_t entries_ = 0;
    int64_t files_ = 0;
    Bytes bytes_ = 0;
    Bytes text_ = 0;
};

}  // namespace

std::string compress(std::string_view content) {
    thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
    std::string compressed(ZSTD_compressBound(content.size()), '\0');
    const size_t size =
        ZSTD_compressCCtx(context.get(), compressed.data(), compressed.size(), content.data(), content.size(), 1);
    if (ZSTD_isError(size) != 0) fail(Fault::system, "cannot compress: {}", ZSTD_getErrorName(size));
    compressed.resize(size);
    return compressed;
}

std::string expand(std::string_view compressed, const std::string& digest, Bytes most) {
    thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
    const auto size = ZSTD_getFrameContentSize(compressed.data(), compressed.size());
    if (std::cmp_less_equal(size, most) && compressed.size() <= ZSTD_compressBound(size)) {
        std::string content(size, '\0');
        if (ZSTD_decompressDCtx(context.get(), content.data(), size, compressed.data(), compressed.size()) == size &&
            sha256_hex(content) == digest)
            return content;
    }
    fail(Fault::usage, "a part of the snapshot does not match its digest or its size");
}

void serve_contents(transfer::Wire& wire, const std::function<std::string(const std::string&)>& compressed_of) {
    for (Strings digests; !(digests = wire.receive<Strings>()).empty();) {
        for (const std::string& digest : digests) wire.send_data(compressed_of(digest));
    }
}

void Receiver::put_away() {
    if (!unkept_.empty()) keeping_->put(std::exchange(unkept_, {}));
    unkept_size_ = 0;
}

void Receiver::fetch_some(std::span<const Wanted> some, size_t first, const Take& take) {
    Strings request;
    std::set<std::string_view> requested;
    std::vector<bool> is_coming;
    for (const Wanted& wanted : some) {
        const std::string& digest = *wanted.digest;
        is_coming.push_back(keeping_ == nullptr ||
                            (!unkept_.contains(digest) && !keeping_->has(digest) && requested.insert(digest).second));
        if (is_coming.back()) request.push_back(digest);
    }
    if (!request.empty()) wire_.send(request);
    for (size_t i = 0; i < some.size(); ++i) {
        if (!is_coming[i] && !take) continue;
        const std::string& digest = *some[i].digest;
        const auto bound = static_cast<Bytes>(ZSTD_compressBound(static_cast<size_t>(some[i].most)));
        std::string compressed = is_coming[i]               ? wire_.receive_data(bound)
                                 : unkept_.contains(digest) ? unkept_.at(digest)
                                                            : keeping_->get(digest);
        std::string content = expand(compressed, digest, some[i].most);
        if (take) take(first + i, std::move(content));
        if (!is_coming[i] || keeping_ == nullptr) continue;
        unkept_size_ += std::ssize(compressed);
        unkept_.emplace(digest, std::move(compressed));
        if (unkept_size_ > most_unkept) put_away();
    }
}

void Receiver::fetch(const std::vector<Wanted>& all, const Take& take) try {
    for (size_t first = 0; first < all.size(); first += digests_in_a_request)
        fetch_some(std::span(all).subspan(first, std::min(digests_in_a_request, all.size() - first)), first, take);
} catch (const transfer::Interrupted&) {
    put_away();
    throw;
}

// It goes level by level, so that the round trips grow with the depth and not with the number of folders.
Tree Receiver::read_tree(const std::string& digest) {
    Tree tree;
    TreeBudget budget;
    for (Tree level{{.entry = {.digests = {digest}}}}; !level.empty();) {
        std::vector<Wanted> listings;
        for (const Node& folder : level) listings.push_back({folder.entry.digests.data(), largest_listing});
        Tree below;
        fetch(listings, [&](size_t folder, const std::string& text) {
            budget.spend_text(text.size());
            for (Entry& entry : read_listing(text)) {
                std::string path = transfer::path_in(level[folder].path, entry.name.bytes);
                budget.spend(tree.emplace_back(Node{std::move(path), std::move(entry)}));
                if (tree.back().entry.has_listing()) below.push_back(tree.back());
            }
        });
        level = std::move(below);
    }
    return tree;
}

void Receiver::read_files(const std::vector<const Entry*>& files, const Take& take) {
    std::vector<Wanted> chunks;
    std::vector<size_t> owners;
    for (size_t file = 0; file < files.size(); ++file) {
        for (size_t chunk = 0; chunk < files[file]->digests.size(); ++chunk) {
            chunks.push_back({&files[file]->digests[chunk], files[file]->size_of_chunk(chunk)});
            owners.push_back(file);
        }
    }
    if (!take) return fetch(chunks, nullptr);
    fetch(chunks, [&](size_t chunk, std::string content) { take(owners[chunk], std::move(content)); });
}

void Receiver::keep_files(const Tree& tree) {
    std::vector<const Entry*> files;
    for (const Node& node : tree) {
        if (node.entry.kind == Kind::file) files.push_back(&node.entry);
    }
    read_files(files, nullptr);
}

void Receiver::finish() {
    put_away();
    wire_.send(Strings());
    wire_.flush();
}

}  // namespace berth::snapshot
