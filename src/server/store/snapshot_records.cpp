#include "server/store/snapshot_records.h"

namespace berth::store {

namespace {

// Each record of this kind is named by a digest, and says how many batches have it.
std::string uses_of(const std::string& user) {
    return "snapshots of " + user;
}

}  // namespace

void count_snapshot_use(Store& store, const Batch& batch, int sign) {
    const std::string kind = uses_of(batch.request.user);
    for (const std::string& digest : batch.snapshot_digests()) {
        const int64_t uses = to_integer(store.record(kind, digest).value_or("0")).value_or(0) + sign;
        uses > 0 ? store.put_record(kind, digest, std::to_string(uses)) : store.remove_record(kind, digest);
    }
}

bool uses_snapshot(const Store& store, const std::string& user, const std::string& digest) {
    return store.record(uses_of(user), digest).has_value();
}

Strings snapshots_used_by(const Store& store, const std::string& user) {
    Strings digests;
    for (const auto& [digest, uses] : store.records(uses_of(user))) digests.push_back(digest);
    return digests;
}

}  // namespace berth::store
