#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/enums.h"
#include "base/ids.h"
#include "base/text.h"
#include "base/units.h"

namespace berth {

// A job's record holds all of its parts, and is written again whenever one of them changes.
constexpr int most_nodes = 256;

// Where a request's GPU memory comes from. All but `given` are stages of --vram auto.
BOOST_DEFINE_ENUM_CLASS(Sizing, given, probe, measured, unmeasured)

// All that the scheduler knows of a job. Jobs with equal requests are interchangeable to it.
struct Request {
    Share gpus = 0;
    Bytes vram = 0;
    Sizing sizing = Sizing::given;
    std::string probe;  // its kind, of which only one may run until that has been measured
    bool split = false;
    std::optional<Share> foreign_tolerance;
    std::vector<int> devices;
    std::vector<int> prefer_devices;
    Strings gpu_models;
    Millicpus millicpus = 1000;
    Bytes mem = 0;
    int nodes = 0;  // 0: --nodes was not given. The amounts above are for each node.
    std::string host;
    Strings tags;
    std::string pool;
    bool needs_terminal = false;
    bool needs_input = false;  // A waiting `berth run --input` cannot give it a second time.
    Bytes max_log = 0;         // 0: no limit
    Bytes launch_bytes = 0;    // about the size of its command and environment, or 0 if they are small
    std::optional<Duration> time;
    int slices = 0;                        // how many times in all it may run up to that limit; 0 is once
    std::optional<Duration> idle_timeout;  // 0: none, whatever the server's is
    Duration grace = 30s;
    int priority = 0;
    bool preemptible = false;
    bool no_requeue = false;  // It is from sbatch. Nothing may stop the job in order to run it again.
    bool is_service = false;  // It ends only after its clients, so no job reserves its room.
    std::string user;
    std::string project;

    int node_count() const { return std::max(1, nodes); }
    bool needs_its_client() const { return needs_terminal || needs_input; }
    bool is_resumable() const { return preemptible || slices > 1; }
    bool wants_cards() const { return gpus > 0 || vram > 0; }
    int whole_cards() const { return static_cast<int>(gpus / whole_card); }
    bool wants_part_of_a_card() const { return gpus % whole_card > 0 || (gpus == 0 && vram > 0); }
    int least_cards() const { return whole_cards() + (wants_part_of_a_card() ? 1 : 0); }

    auto operator<=>(const Request&) const = default;
};
BOOST_DESCRIBE_STRUCT(Request, (),
                      (gpus, vram, sizing, probe, split, foreign_tolerance, devices, prefer_devices, gpu_models,
                       millicpus, mem, nodes, host, tags, pool, needs_terminal, needs_input, max_log, launch_bytes,
                       time, slices, idle_timeout, grace, priority, preemptible, no_requeue, is_service, user, project))

struct CardClaim {
    int index = 0;
    std::string uuid;  // identifies the card when indices change
    Share share = 0;
    Bytes vram = 0;
};
BOOST_DESCRIBE_STRUCT(CardClaim, (), (index, uuid, share, vram))

// What one attempt holds on its worker. Whole cards come first.
struct Claim {
    Millicpus millicpus = 0;
    Bytes mem = 0;
    std::vector<CardClaim> cards;
    Bytes launch_bytes = 0;
    Bytes unified_vram = 0;  // It is its --vram, on a card whose memory is the machine's.

    Bytes machine_memory() const { return mem + unified_vram; }
    Share total_share() const {
        Share total = 0;
        for (const auto& card : cards) total += card.share;
        return total;
    }
};
BOOST_DESCRIBE_STRUCT(Claim, (), (millicpus, mem, cards, launch_bytes, unified_vram))

}  // namespace berth
