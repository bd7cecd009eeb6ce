#pragma once

#include <map>
#include <set>

#include "base/error.h"
#include "fake_disks.h"
#include "worker/runner.h"

namespace berth::testing {

// A machine whose jobs are entries in a table. Like keepers and their markers, they outlive the worker.
class FakeMachine : public worker::Runner {
public:
    enum class Phase { pulling, resolved, fetching, ready, running };

    struct Process {
        Claim claim;
        api::Launch launch;
        Phase phase = Phase::fetching;
        std::optional<StopCause> stop;
        std::optional<Outcome> outcome;
        bool reported = false;
        std::string log;
        std::optional<Standing> standing;
    };

    std::vector<api::HeldLaunch> recover(Listener listener) override {
        listener_ = std::move(listener);
        // A launch that has not reached a keeper has no marker.
        std::erase_if(processes, [](const auto& entry) { return entry.second.phase != Phase::running; });
        std::vector<api::HeldLaunch> held;
        for (auto& [id, process] : processes) {
            process.reported = false;
            held.push_back({id, process.claim});
        }
        return held;
    }

    Disk find_disk(const RawText& servers_root) override { return {servers_root, disk}; }

    void launch(const api::Launch& launch) override {
        processes[launch.id] = {launch.claim, launch, Phase::pulling};
        if (launch.image.empty() || !launch.image_digest.empty()) go_on_with_image(launch.id);
    }

    void resolve_tag(LaunchId id, const std::string& digest) {
        processes.at(id).phase = Phase::resolved;
        listener_.on_ready(id, processes.at(id).launch.image_digest = digest);
    }

    void become_ready(LaunchId id) {
        processes.at(id).phase = Phase::ready;
        listener_.on_ready(id, "");
    }

    void withdraw(LaunchId id, std::optional<Snag> snag = {}) {
        processes.at(id).outcome = {.ending = Ending::withdrawn, .snag = snag};
    }

    void start(LaunchId id) override {
        Process& process = processes.at(id);
        if (process.outcome) return;
        if (process.phase == Phase::resolved) return go_on_with_image(id);
        launches.push_back(id);
        digests[process.launch.batch].insert(process.launch.image_digest);
        process.phase = Phase::running;
        if (std::exchange(refuses_next, false)) {
            process.outcome = {.ending = Ending::refused, .refusal = Reason::worker_fault, .detail = "no"};
        } else {
            disks->start(disk, process.launch);
        }
    }

    void stop(const api::Stop& stop) override {
        if (!processes.contains(stop.id)) return;
        Process& process = processes.at(stop.id);
        process.stop = stop.cause;
        if (process.phase != Phase::running && !process.outcome) withdraw(stop.id);
        if (stop.cause == StopCause::superseded && !process.outcome) {
            end(stop.id, 137);
            have_let_go.insert(stop.id);
        }
    }

    void set_time_limit(const api::TimeLimit& /*limit*/) override {}
    void note_read(const api::LogPosition& /*position*/) override {}
    void feed(const api::InputPiece& /*piece*/) override {}

    void forget(const api::Receipt& receipt) override {
        if (auto process = processes.extract(receipt.id)) forgotten.insert(std::move(process));
    }

    Bytes log_size(LaunchId id, api::Stream stream) const override {
        return stream == api::Stream::out && processes.contains(id) ? std::ssize(processes.at(id).log) : 0;
    }

    api::LogPart read_log(LaunchId id, api::Stream /*stream*/, Bytes offset, Bytes count) const override {
        return {offset, processes.at(id).log.substr(static_cast<size_t>(offset), static_cast<size_t>(count))};
    }

    void print(LaunchId id) {
        Process& process = processes.at(id);
        if (!process.outcome) process.log += fmt::format("{} ", process.log.size());
    }

    // The first job of a batch is always the best.
    void report_an_epoch(LaunchId id) {
        Process& process = processes.at(id);
        if (!process.standing) process.standing = process.launch.standing.value_or(Standing{});
        process.standing->take(process.launch.prune.value(), {{"loss", "", static_cast<double>(id.job)}});
        listener_.on_results({id, R"({"loss": 1})", {}, process.standing});
    }

    void probe(LaunchId id, bool is_ready) const { listener_.on_probed({id, 20'000, is_ready ? "" : "it is busy"}); }

    void end(LaunchId id, int exit_code) {
        Process& process = processes.at(id);
        if (process.outcome) return;
        process.log += "end";
        process.outcome = {.ending = Ending::exited,
                           .exit_code = exit_code,
                           .stopped = process.stop,
                           .left_checkpoints = disks->end(disk, process.launch)};
        if (exit_code == 0) successes.insert(id.job);
    }

    // `hand_over` says whether the server has taken that launch's files.
    void report_ends(const std::function<bool(const api::Launch&)>& hand_over) {
        for (const auto& [id, process] : std::map(processes)) {
            if (!process.outcome || process.reported) continue;
            if (process.launch.checkpoints.hands_over && process.outcome->left_checkpoints == true &&
                !hand_over(process.launch))
                continue;
            processes.at(id).reported = true;
            listener_.on_ended({.id = id,
                                .outcome = *process.outcome,
                                .start = has_run(*process.outcome) && process.outcome->exit_code
                                             ? std::optional(api::Started{id, 1})
                                             : std::nullopt});
        }
    }

    // Markers are not synced, so a reboot may take any of them along.
    void reboot(bool loses_markers) {
        ++boot;
        for (const auto& [id, process] : processes) disks->end(disk, process.launch);
        if (loses_markers) processes.clear();
        for (auto& [id, process] : processes)
            process.outcome = process.outcome.value_or(Outcome{.ending = Ending::lost});
    }

    FakeDisks* disks = nullptr;
    std::string disk;
    std::set<LaunchId> have_let_go;
    std::map<LaunchId, Process> processes;
    // These four are not yet checked.
    std::vector<LaunchId> launches;
    std::set<JobId> successes;
    std::map<LaunchId, Process> forgotten;
    std::map<JobId, std::set<std::string>> digests;  // Each batch has run these here.
    int boot = 0;
    bool refuses_next = false;

private:
    void go_on_with_image(LaunchId id) {
        processes.at(id).phase = Phase::fetching;
        if (!processes.at(id).launch.checkpoints.awaits_start) start(id);
    }

    Listener listener_;
};

}  // namespace berth::testing
