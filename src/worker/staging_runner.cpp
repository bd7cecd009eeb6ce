#include "worker/staging_runner.h"

#include "os/files.h"

namespace berth::worker {

namespace {

// Checkpoints that went to the server's own directory are there already.
std::vector<api::FileOffer> files_left_by(const api::Started& start, const std::optional<Workspace>& workspace) {
    std::vector<api::FileOffer> offers;
    if (workspace) offers.push_back({api::FileSet::workspace, workspace->path});
    if (!os::list_directory(start.own_checkpoints.bytes).empty())
        offers.push_back({api::FileSet::checkpoints, start.own_checkpoints});
    return offers;
}

}  // namespace

StagingRunner::StagingRunner(net::Loop& loop, KeeperRunner& keepers, bool is_rented, Bytes cache_size)
    : loop_(loop),
      keepers_(keepers),
      is_rented_(is_rented),
      preparations_(loop, open_stream, cache_size,
                    {std::bind_front(&StagingRunner::hand_to_keeper, this),
                     [this](const api::Ended& ended) { listener_.on_ended(ended); }}),
      handovers_(loop, open_stream, [this](const api::Ended& ended) { listener_.on_ended(ended); }) {}

std::vector<api::HeldLaunch> StagingRunner::recover(Listener listener) {
    listener_ = listener;
    listener.on_ended = std::bind_front(&StagingRunner::on_ended, this);
    return keepers_.recover(std::move(listener));
}

void StagingRunner::launch(const api::Launch& launch) {
    launch.workspace || launch.worker_env ? preparations_.add(launch) : hand_to_keeper(launch);
}

void StagingRunner::hand_to_keeper(const api::Launch& launch) {
    // A server of release 1.0.0 names no batch, and takes no files.
    if (launch.workspace || (is_rented_ && launch.batch != 0))
        staged_[launch.id] = {launch.batch, launch.user, launch.workspace};
    keepers_.launch(launch);
}

void StagingRunner::stop(const api::Stop& stop) {
    if (!preparations_.withdraw(stop.id)) return keepers_.stop(stop);
    loop_.post(lifetime_.guard([this, id = stop.id] { listener_.on_ended({id, {.ending = Ending::withdrawn}}); }));
}

void StagingRunner::on_ended(api::Ended ended) {
    const auto staged = staged_.extract(ended.id);
    if (!staged) return listener_.on_ended(ended);
    // The workspace may have been removed by hand since an earlier launch unpacked it.
    if (ended.outcome.refusal == Reason::no_directory && staged.mapped().workspace &&
        preparations_.forget_if_reused(staged.mapped().batch))
        ended.outcome = {.ending = Ending::withdrawn};
    const auto offers = is_rented_ && ended.start ? files_left_by(*ended.start, staged.mapped().workspace)
                                                  : std::vector<api::FileOffer>();
    if (offers.empty()) return listener_.on_ended(ended);
    listener_.on_started(*ended.start);
    listener_.on_vacated(ended);
    handovers_.add(ended, staged.mapped().user, offers);
}

}  // namespace berth::worker
