#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/enums.h"
#include "base/ids.h"
#include "base/units.h"
#include "model/revision.h"

namespace berth {

BOOST_DEFINE_ENUM_CLASS(CardMode, shareable, exclusive, prohibited, lost)
BOOST_DEFINE_ENUM_CLASS(Overuse, warn, stop)
BOOST_DEFINE_ENUM_CLASS(WorkerState, online, draining, offline)

struct Card {
    int index = 0;
    std::string uuid;
    std::string model;
    Bytes vram = 0;
    Bytes driver_reserve = 0;
    CardMode mode = CardMode::shareable;
    bool mig = false;
    std::string cuda_name;            // its entry in CUDA_VISIBLE_DEVICES
    std::optional<int> device_minor;  // the N of its /dev/nvidiaN
    std::string mask_variable;        // It is empty for CUDA's.
    std::optional<int> egl_index;     // EGL numbers the cards in an order of its own.
    bool is_unified = false;          // Its memory is the machine's.

    bool usable() const { return mode == CardMode::shareable || mode == CardMode::exclusive; }
    bool operator==(const Card&) const = default;
};
BOOST_DESCRIBE_STRUCT(Card, (),
                      (index, uuid, model, vram, driver_reserve, mode, mig, cuda_name, device_minor, mask_variable,
                       egl_index, is_unified))

struct ForeignProcess {
    int pid = 0;
    std::string name;
    Bytes vram = 0;
    bool computes = false;  // It is no part of a desktop.
    std::optional<std::string> user;
    std::optional<Time> since;  // The process began then.
    bool operator==(const ForeignProcess&) const = default;
};
BOOST_DESCRIBE_STRUCT(ForeignProcess, (), (pid, name, vram, computes, user, since))

// "pid 7, python, of USER since TIME", with as much of that as is known.
std::string describe_process(const ForeignProcess& process);

struct MeasuredUse {
    LaunchId launch;
    Bytes vram = 0;
    bool operator==(const MeasuredUse&) const = default;
};
BOOST_DESCRIBE_STRUCT(MeasuredUse, (), (launch, vram))

// Vulkan leaves a few megabytes on every card, whichever one it renders on.
constexpr Bytes least_stray_use = 64 * mebibyte;

// One sample of a card's memory. Each used byte is in exactly one of `jobs`, `foreign` and `unattributed`.
struct CardReading {
    std::string uuid;
    std::vector<MeasuredUse> jobs;
    Bytes foreign = 0;
    Bytes unattributed = 0;                 // its owner cannot be seen, as in a container or under WSL
    std::vector<ForeignProcess> processes;  // all that are not known to be jobs, largest first
    std::string fatal_error;                // While it is there, the card awaits a reset.
    Bytes desktop = 0;                      // This part of `foreign` is that of graphics processes.
    bool has_display = false;               // What is unattributed is then most likely the desktop's too.
    bool operator==(const CardReading&) const = default;
};
BOOST_DESCRIBE_STRUCT(CardReading, (),
                      (uuid, jobs, foreign, unattributed, processes, fatal_error, desktop, has_display))

// What a worker knows of its cards at one moment.
struct CardReport {
    std::vector<Card> cards;
    std::vector<CardReading> readings;
    Strings notes;
    std::string driver_version;
    std::string driver_trouble;
    bool operator==(const CardReport&) const = default;
};
BOOST_DESCRIBE_STRUCT(CardReport, (), (cards, readings, notes, driver_version, driver_trouble))

// A worker gives this as its driver's trouble while the server wants none of its cards.
constexpr const char* has_let_go_of_driver =
    "it has let go of the NVIDIA driver, so that its cards can be reset or sliced";

// What a worker offers.
struct WorkerSpec {
    std::string name;
    Strings aliases;
    Strings tags;
    int revision = 0;
    Strings abilities;  // Only a server of release 1.1.0 reads them.
    std::string host;
    std::string address;        // at which other workers reach it, if its config gives one
    std::string account;        // the Unix user that the worker runs as
    bool local = false;         // the server's own worker
    std::string only_for;       // the one user whose jobs its token lets it take; empty for everyone's
    bool jobs_as_root = false;  // as root, it runs a personal server's jobs as root rather than as their submitter
    int max_jobs = 4096;
    Millicpus millicpus = 0;
    Bytes mem = 0;
    bool gpu = true;
    std::vector<Card> cards;
    int gpu_sharing_factor = 0;  // 0: any fraction
    int gpus_per_group = 0;      // 0: no groups
    Share foreign_tolerance = whole_card / 10;
    bool tolerates_desktop = true;  // It is false if the config gives a foreign_tolerance.
    bool probes_cards = false;
    Overuse vram_overuse = Overuse::warn;
    Overuse mem_overuse = Overuse::warn;
    Duration idle_after = 30min;
    bool confines_devices = false;
    bool has_cgroups = false;
    std::string why_no_cgroups;
    Strings shortcomings;  // what its config asks for, and it cannot do
    std::string pool;
    RawText workspaces;  // the directory that it unpacks snapshots in
    Strings notes;       // how the cards were found and narrowed
    std::string driver_version;
    std::string driver_trouble;       // why its cards cannot be read for now; they take no job meanwhile
    std::string drain_reason;         // the server adds it from the WorkerRecord
    std::string allocation;           // the backend's id of what a rented worker runs in, if it knows
    std::string node;                 // its machine, as the backend calls it
    RawText checkpoint_root;          // Its jobs' checkpoint directories are in there.
    std::string disk;                 // This is the name that it has found there. See transfer/checkpoint_layout.h.
    bool has_other_revision = false;  // The server adds it while the worker is connected.

    // On a shared server, the one user whose jobs it may take, unless it may take everyone's.
    std::optional<std::string> sole_user() const {
        if (!only_for.empty()) return only_for;
        return account == "root" ? std::nullopt : std::optional(account);
    }

    void take_cards_from(const CardReport& report) {
        cards = report.cards;
        notes = report.notes;
        driver_version = report.driver_version;
        driver_trouble = report.driver_trouble;
    }

    bool operator==(const WorkerSpec&) const = default;
};
BOOST_DESCRIBE_STRUCT(WorkerSpec, (),
                      (name, aliases, tags, revision, abilities, host, address, account, local, only_for, jobs_as_root,
                       max_jobs, millicpus, mem, gpu, cards, gpu_sharing_factor, gpus_per_group, foreign_tolerance,
                       vram_overuse, mem_overuse, idle_after, confines_devices, has_cgroups, why_no_cgroups,
                       shortcomings, pool, workspaces, notes, driver_version, driver_trouble, allocation, node,
                       checkpoint_root, disk, tolerates_desktop, probes_cards))

// The running jobs that are stopped for a downtime, and queued again.
BOOST_DEFINE_ENUM_CLASS(Clearing, nothing, resumable_jobs, all_jobs)

// A time in which a worker takes no job.
struct Downtime {
    Time from;
    std::optional<Time> until;  // Without it, it lasts until `workers resume`.
    Clearing stops = Clearing::nothing;

    bool is_over(Time now) const { return until && now >= *until; }
    bool is_under_way(Time now) const { return now >= from && !is_over(now); }
    bool operator==(const Downtime&) const = default;
};
BOOST_DESCRIBE_STRUCT(Downtime, (), (from, until, stops))

// A worker as the server remembers it, also while it is offline.
struct WorkerRecord {
    WorkerSpec spec;
    std::string spool_id;
    std::optional<bool> gpu_override;
    bool draining = false;
    Time last_seen;                       // It is 0 while the worker is connected, and so stays unknown after a crash.
    std::vector<LaunchId> presumed_lost;  // given up during its silence; it may yet return with them
    std::string drain_reason;
    std::optional<Downtime> downtime;  // It takes the place of `draining`.

    bool is_drained(Time now) const { return draining || (downtime && downtime->is_under_way(now)); }
};
BOOST_DESCRIBE_STRUCT(WorkerRecord, (),
                      (spec, spool_id, gpu_override, draining, last_seen, presumed_lost, drain_reason, downtime))

}  // namespace berth
