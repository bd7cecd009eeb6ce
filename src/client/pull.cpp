#include "client/pull.h"

namespace berth {

namespace {

class Counter : public transfer::Sink {
public:
    std::optional<Bytes> consider(const transfer::Item& item) override {
        files += item.kind == transfer::ItemKind::directory ? 0 : 1;
        return std::nullopt;
    }
    os::Fd open_part(const transfer::Item& /*item*/, Bytes /*offset*/) override { return {}; }
    void finish(const transfer::Item& /*item*/, os::Fd /*part*/) override {}

    int64_t files = 0;
};

}  // namespace

void fetch_files(Client& client, JobId job, size_t attempt, size_t rank, api::FileSet set, transfer::Sink& sink) {
    const net::HttpRequest request{.path = job_path(job, "/") + code_of(set),
                                   .query = {{"attempt", std::to_string(attempt)}, {"node", std::to_string(rank)}}};
    client.converse(request, [&](transfer::Wire& wire) {
        transfer::receive_files(wire, sink);
        wire.confirm();
    });
}

int64_t count_changes(Client& client, const api::JobView& job) {
    Counter counter;
    fetch_files(client, job.id, job.history.size(), 0, api::FileSet::workspace, counter);
    return counter.files;
}

}  // namespace berth
