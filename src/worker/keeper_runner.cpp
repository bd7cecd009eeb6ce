#include "worker/keeper_runner.h"

#include <unistd.h>

#include <random>

#include "base/log.h"
#include "model/card_mask.h"
#include "os/files.h"
#include "os/machine.h"
#include "os/network.h"
#include "os/processes.h"
#include "transfer/bridge.h"
#include "transfer/checkpoint_layout.h"
#include "worker/keeper/container/container_execution.h"
#include "worker/keeper/marker.h"
#include "worker/keeper/runtime/termination.h"
#include "worker/lost_markers.h"
#include "worker/own_environment.h"

namespace berth::worker {
namespace {

// Below the kernel's ephemeral ports, and clear of PyTorch's default, 29500.
constexpr int first_meeting_port = 11'000;
constexpr int first_port = 20'000;
constexpr int port_count = 9'000;

// All idle keepers but one go after this long.
constexpr Duration keeper_idle_time = 5s;

api::Ended lost(LaunchId id, std::string detail) {
    return {id, {.ending = Ending::lost, .detail = std::move(detail)}};
}

void end_orphans(const keeper::Marker& marker, const os::Path& marker_path) {
    const keeper::LaunchRecord& record = marker.record.value();
    if (!record.container.empty()) keeper::await_end_of_container(marker);
    if (!record.cgroup.bytes.empty()) {
        os::ProcessesInCgroup processes(os::Cgroup(record.cgroup.bytes), record.ends_daemons);
        return keeper::terminate_and_wait(processes, record.grace);
    }
    os::OrphanedProcesses orphans(marker.pid, marker.spawned_by_ticks.value_or(0),
                                  fmt::format("{}={}", keeper::marker_variable, marker_path.string()),
                                  record.ends_daemons);
    keeper::terminate_and_wait(orphans, record.grace);
}

// In a container, init is to the job's processes what the keeper is elsewhere.
gpu::RunningJob as_running_job(LaunchId id, const keeper::LaunchRecord& record, int init) {
    gpu::RunningJob job{
        id, record.keeper_pid, record.assigned_ticks, record.cgroup, record.ends_daemons, record.claim.mem};
    if (!record.container.empty() && init > 0) {
        job.keeper_pid = init;
        job.cgroup = {};
    }
    for (const CardClaim& card : record.claim.cards) {
        job.cards.push_back(card.uuid);
        if (card.share == whole_card) job.whole_cards.push_back(card.uuid);
    }
    return job;
}

}  // namespace

KeeperRunner::KeeperRunner(net::Loop& loop, const Spool& spool, const Place& place, LogPath log_path,
                           os::Path checkpoints, std::shared_ptr<JobScope> scope)
    : loop_(loop),
      spool_(spool),
      place_(place),
      log_path_(std::move(log_path)),
      own_checkpoints_(std::move(checkpoints)),
      scope_(std::move(scope)),
      oom_steering_(os::usable_memory(scope_ ? scope_->directory() : "")),
      retirement_(loop),
      last_port_(static_cast<int>(std::random_device()() % port_count)) {
    if (scope_ && geteuid() == 0) logins_.emplace(loop, scope_->unit());
}

std::vector<api::HeldLaunch> KeeperRunner::recover(Listener listener) {
    listener_ = std::move(listener);
    restore_lost_markers(spool_);
    std::vector<api::HeldLaunch> held;
    for (const Spool::Entry& entry : Spool::markers_in(spool_.directory())) {
        const auto marker = keeper::read_marker(entry.marker, entry.id);
        Running& running = launches_[entry.id];
        running.marker = entry.marker;
        running.record = marker.record.value_or(keeper::LaunchRecord{});
        held.push_back({entry.id, running.record.claim});
        if (entry.from_this_boot) {
            hold_login(running, running.record.user, [] {});
            follow_marker(entry.id);
        } else {
            end_soon(marker.ended.value_or(lost(entry.id, "its machine restarted")));
        }
    }
    return held;
}

void KeeperRunner::hold_login(Running& running, const std::string& user, net::Task then) {
    if (!logins_ || user.empty() || user == "root" || !running.logged_in.empty()) return then();
    logins_->hold(running.logged_in = user, std::move(then));
}

void KeeperRunner::log_in_for(const api::Launch& launch, net::Task then) {
    hold_login(launches_[launch.id], launch.user, [this, id = launch.id, then = std::move(then)] {
        launches_.at(id).stop ? end_soon({id, {.ending = Ending::withdrawn}}) : then();
    });
}

void KeeperRunner::launch(const api::Launch& launch) {
    Running& running = launches_[launch.id];
    if (!logins_) return hand_to_keeper(launch);
    hold_login(running, launch.user, [this, launch] { hand_to_keeper(launch); });
}

// The first OOM score comes from --mem. The first measurement replaces it.
std::optional<int> KeeperRunner::oom_adjustment_for(const Claim& claim) const {
    Bytes largest = claim.mem;
    for (const auto& [id, running] : launches_)
        largest = std::max(largest, running.ended ? 0 : running.record.claim.mem);
    const int adjustment = oom_steering_.adjustment_for(claim.mem, largest);
    return adjustment == oom_steering_.own_adjustment() ? std::nullopt : std::optional(adjustment);
}

void KeeperRunner::hand_to_keeper(const api::Launch& launch) {
    Running& running = launches_.at(launch.id);
    if (running.stop) return end_soon({launch.id, {.ending = Ending::withdrawn}});
    try {
        const keeper::Order order{.assignment = assign(launch, running)};
        running.keeper->send(order);
        watch(launch.id);
        on_launch();
    } catch (const Error& error) {
        running.keeper = nullptr;
        end_soon({launch.id, keeper::worker_fault(error.what())});
    }
}

keeper::Assignment KeeperRunner::assign(const api::Launch& launch, Running& running) {
    running.marker = spool_.marker(launch.id);
    const os::Path cgroup = cgroup_named(fmt::format("job-{}.{}", launch.id.job, launch.id.number));
    CardMask mask = mask_for(launch.claim, place_.spec, hides_other_cards(launch, place_));
    last_port_ = (last_port_ + 1) % port_count;
    const int port = take_port(first_port);
    const int meeting_port = meeting_port_for(launch);
    running.keeper = take_keeper();
    running.record = {.keeper = running.keeper->name(),
                      .keeper_pid = running.keeper->pid(),
                      .claim = launch.claim,
                      .port = port,
                      .grace = launch.grace,
                      .ends_daemons = !launch.user.empty(),
                      .checkpoint_directory = launch.checkpoints.directory,
                      .cgroup = {cgroup},
                      .user = launch.user,
                      .assigned_ticks = os::ticks_since_boot(),
                      .meeting_port = meeting_port,
                      .service = launch.service};
    const Allotment allotment{port, meeting_port, running.record.checkpoint_directory.bytes, running.marker, mask};
    if (!inheritance_ || !inheritance_->is_that_of(launch))
        inheritance_ = std::make_shared<Inheritance>(launch, place_);
    const bool keeper_has_it = std::exchange(running.keeper->inheritance, inheritance_) == inheritance_;
    keeper::Assignment job{launch, running.record};
    if (!keeper_has_it) job.inherited = os::entries_of(inheritance_->environment());
    job.environment = os::entries_of(added_environment(launch, place_, *inheritance_, allotment));
    job.context.environment = job.context.overrides = {};
    job.context.slurm.reset();
    if (job.context.limits.empty()) job.context.limits = os::limits_before_raising();
    if (sets_up_own_python(place_)) job.context.needed_pythons.clear();
    if (running.time_limit) job.time = running.time_limit->time;
    job.marker = {running.marker};
    job.log = {log_path_(launch.id, api::Stream::out)};
    if (launch.separate_stderr) job.switch_log = {log_path_(launch.id, api::Stream::switches)};
    job.allowed_cards = std::move(mask.device_minors);
    job.oom_adjustment = oom_adjustment_for(launch.claim);
    job.stops_on_sigterm = !place_.spec.pool.empty();
    if (launch.prepared.image) put_into_container(job, launch, place_);
    running.record.container = job.record.container;
    return job;
}

Runner::Disk KeeperRunner::find_disk(const RawText& servers_root) {
    os::Path root = servers_root.bytes;
    if (access(root.c_str(), W_OK) != 0 || transfer::disk_name_of(root).empty())
        root = own_checkpoints_ / root.filename();
    try {
        os::make_directory(root, 0711);
        return {{root}, transfer::establish_disk_name(root)};
    } catch (const Error& error) {
        // Its launches meet the same fault, and say so. Meanwhile it must not pass for any other disk.
        log::warn("{}", error.what());
        return {{root}, os::random_hex(8)};
    }
}

bool KeeperRunner::is_free(int port) const {
    const auto has_it = [&](const auto& entry) {
        return entry.second.record.port == port || entry.second.record.meeting_port == port;
    };
    return std::ranges::none_of(launches_, has_it) && os::port_is_free(port);
}

int KeeperRunner::take_port(int first) {
    for (int tries = 0; tries < port_count; ++tries, last_port_ = (last_port_ + 1) % port_count) {
        if (is_free(first + last_port_)) return first + last_port_;
    }
    fail(Fault::system, "no port from {} to {} is free", first, first + port_count - 1);
}

int KeeperRunner::meeting_port_for(const api::Launch& launch) {
    if (!launch.gang || launch.gang->rank > 0 || launch.gang->addresses.size() == 1)
        return take_port(first_meeting_port);
    if (!is_free(launch.gang->port))
        fail(Fault::system, "port {} is taken; the next try is on another", launch.gang->port);
    return launch.gang->port;
}

std::unique_ptr<KeeperLink> KeeperRunner::take_keeper() {
    if (idle_.empty()) {
        const os::Path socket = spool_.keeper_socket(os::random_hex(6));
        os::make_directory(socket.parent_path());
        return KeeperLink::spawn(loop_, socket);
    }
    auto keeper = std::move(idle_.back());
    idle_.pop_back();
    return keeper;
}

void KeeperRunner::rest(std::unique_ptr<KeeperLink> keeper) {
    const auto drop = [this, link = keeper.get()] {
        unlink(spool_.keeper_socket(link->name()).c_str());
        std::erase_if(idle_, [&](const auto& each) { return each.get() == link; });
    };
    keeper->listen({[](const keeper::Report&) {}, drop});
    idle_.push_back(std::move(keeper));
    if (idle_.size() == 1 || retirement_.is_pending()) return;
    retirement_.start(keeper_idle_time, [this] { idle_.resize(std::min<size_t>(idle_.size(), 1)); });
}

void KeeperRunner::watch(LaunchId id) {
    Running& running = launches_.at(id);
    if (const auto& service = running.record.service)
        running.probe =
            std::make_unique<ServiceProbe>(loop_, id, running.record.port, service->http_path, listener_.on_probed);
    running.keeper->listen({std::bind_front(&KeeperRunner::on_report, this, id), [this, id] { follow_marker(id); }});
}

void KeeperRunner::on_report(LaunchId id, const keeper::Report& report) {
    Running& running = launches_.at(id);
    if (report.started) {
        running.pid = report.started->pid;
        listener_.on_started(*report.started);
    }
    if (report.results) listener_.on_results(*report.results);
    if (report.input_taken) listener_.on_input_taken(*report.input_taken);
    if (!report.ended && !report.already_launched) return;
    running.probe = nullptr;
    if (auto keeper = std::move(running.keeper); keeper->pid() > 0 && !report.retiring) rest(std::move(keeper));
    if (report.ended) {
        running.ended = true;
        listener_.on_ended(*report.ended);
    } else {
        follow_marker(id);
    }
}

// With no keeper to ask, the marker says what became of a launch.
void KeeperRunner::follow_marker(LaunchId id) {
    Running& running = launches_.at(id);
    const auto gone = std::move(running.keeper);
    running.probe = nullptr;
    auto marker = keeper::read_marker(running.marker, id);
    if (marker.record && !marker.ended) {
        running.record = *marker.record;
        running.keeper = KeeperLink::adopt(loop_, spool_.keeper_socket(running.record.keeper));
        if (running.keeper) {
            watch(id);
            if (running.stop || running.time_limit)
                running.keeper->send({.stop = running.stop, .time_limit = running.time_limit});
            return;
        }
        unlink(spool_.keeper_socket(running.record.keeper).c_str());
        if (auto latest = keeper::read_marker(running.marker, id); latest.record)
            marker = std::move(latest);  // it may have finished just now
    }
    if (marker.ended) {
        end_soon(*marker.ended);
    } else if (marker.is_unreadable && !marker.record) {
        end_soon(lost(id, "its worker's record of it cannot be read"));
    } else if (!marker.record && gone && gone->pid() > 0) {
        end_soon({id, keeper::worker_fault("a keeper died before it could launch the job")});
    } else if (!marker.record) {
        end_soon({id, {.ending = Ending::withdrawn}});
    } else {
        loop_.offload([marker, path = running.marker] { end_orphans(marker, path); }, lifetime_.guard([this, id] {
            end_soon(lost(id, "its keeper died, or could no longer be reached"));
        }));
    }
}

void KeeperRunner::end_soon(api::Ended ended) {
    launches_.at(ended.id).ended = true;
    loop_.post(lifetime_.guard([this, ended = std::move(ended)] { listener_.on_ended(ended); }));
}

void KeeperRunner::stop(const api::Stop& stop) {
    const auto launch = launches_.find(stop.id);
    if (launch == launches_.end()) return;
    launch->second.stop = stop;
    if (launch->second.keeper) launch->second.keeper->send({.stop = stop});
}

void KeeperRunner::set_time_limit(const api::TimeLimit& limit) {
    const auto launch = launches_.find(limit.id);
    if (launch == launches_.end()) return;
    launch->second.time_limit = limit;
    if (launch->second.keeper) launch->second.keeper->send({.time_limit = limit});
}

void KeeperRunner::feed(const api::InputPiece& piece) {
    const auto launch = launches_.find(piece.id);
    if (launch == launches_.end()) return;
    // The client sends a piece again and again, which must not pile up behind a keeper that is stuck.
    if (const auto& keeper = launch->second.keeper; keeper && !keeper->has_backlog()) keeper->send({.input = piece});
}

void KeeperRunner::visit(const api::Visit& visit, os::Fd stream) {
    const auto launch = launches_.find(visit.launch);
    const JobId job = visit.launch.job;
    if (launch == launches_.end() || !launch->second.keeper)
        return transfer::turn_down(std::move(stream),
                                   fmt::format("job {} does not run on {} now", job, place_.spec.name));
    launch->second.keeper->send(visit, std::move(stream));
}

void KeeperRunner::forget(const api::Receipt& receipt) {
    const LaunchId id = receipt.id;
    const auto launch = launches_.extract(id);
    if (!launch) return;
    unlink(launch.mapped().marker.c_str());
    if (const std::string& cgroup = launch.mapped().record.cgroup.bytes; !cgroup.empty())
        rmdir(cgroup.c_str());  // if its keeper died
    if (const std::string& user = launch.mapped().logged_in; logins_ && !user.empty()) logins_->release(user);
    const auto next = launches_.lower_bound({id.job});
    const bool was_retried = next != launches_.end() && next->first.job == id.job;
    if (receipt.job_has_ended && !was_retried)
        rmdir(launch.mapped().record.checkpoint_directory.bytes.c_str());  // only if it is empty
    if (place_.spec.local) return;
    for (const auto stream : api::all_streams) api::remove_log(log_path_(id, stream));
}

void KeeperRunner::note_read(const api::LogPosition& position) {
    if (launches_.contains(position.id)) api::note_read(log_of(position.id), position.offset);
}

Bytes KeeperRunner::log_size(LaunchId id, api::Stream stream) const {
    return os::file_size(log_path_(id, stream));
}

api::LogPart KeeperRunner::read_log(LaunchId id, api::Stream stream, Bytes offset, Bytes count) const {
    return api::read_log_part(log_path_(id, stream), offset, count);
}

std::vector<gpu::RunningJob> KeeperRunner::running_jobs() const {
    std::vector<gpu::RunningJob> jobs;
    for (const auto& [id, running] : launches_) {
        if (!running.ended && running.record.keeper_pid > 0)
            jobs.push_back(as_running_job(id, running.record, running.pid));
    }
    return jobs;
}

std::vector<gpu::RunningJob> jobs_running_in(const os::Path& spool) {
    std::vector<gpu::RunningJob> jobs;
    for (const Spool::Entry& entry : Spool::markers_in(spool)) {
        const auto marker = keeper::read_marker(entry.marker, entry.id);
        if (!entry.from_this_boot || !marker.record || marker.ended) continue;
        jobs.push_back(as_running_job(entry.id, *marker.record, marker.pid.value_or(0)));
    }
    return jobs;
}

}  // namespace berth::worker
