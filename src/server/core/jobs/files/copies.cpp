#include "server/core/jobs/files/copies.h"

namespace berth::core {
namespace {

// A rented worker's name may have been taken by a fixed one since.
const sched::Node* node_of(const JobTable& table, const CheckpointCopy& copy) {
    const sched::Node* node = table.scheduler().fleet().find(copy.worker);
    return node != nullptr && node->spec.pool == copy.pool ? node : nullptr;
}

}  // namespace

std::optional<std::string> worker_with(const JobTable& table, const CheckpointCopy& copy) {
    if (node_of(table, copy) != nullptr && table.sessions().of(copy.worker) != nullptr) return copy.worker;
    if (copy.disk.empty()) return std::nullopt;
    for (const auto& [id, node] : table.scheduler().fleet().nodes()) {
        // A worker for one user may not be able to read the files of this one.
        const bool serves_everyone = !table.config().policy.shared || !node.spec.sole_user();
        if (node.spec.disk == copy.disk && node.state != WorkerState::offline && serves_everyone) return node.spec.name;
    }
    return std::nullopt;
}

Reach reach_of(const JobTable& table, const CheckpointCopy& copy) {
    if (copy.is_empty) return Reach::now;
    if (!copy.trouble.empty()) return Reach::gone;
    if (copy.worker.empty() || !copy.stash.empty() || worker_with(table, copy)) return Reach::now;
    if (node_of(table, copy) == nullptr) return Reach::gone;
    return table.is_expected_back(copy.worker) ? Reach::soon : Reach::away;
}

std::string describe_whereabouts(const JobTable& table, const CheckpointCopy& copy) {
    if (!copy.trouble.empty())
        return fmt::format("on {}, but cannot be read: {}", copy.worker.empty() ? "the server" : copy.worker,
                           copy.trouble);
    return fmt::format("on {}, {}", copy.worker,
                       node_of(table, copy) != nullptr ? "which is offline"
                       : copy.pool.empty()             ? "which has been forgotten"
                                                       : "whose allocation is over");
}

const CheckpointCopy* Generation::directory_of(int rank) const {
    const auto found =
        std::ranges::find_if(directories, [&](const CheckpointCopy& copy) { return contains(copy.ranks, rank); });
    return found == directories.end() ? nullptr : &*found;
}

std::vector<transfer::RanksCopy> Generation::sources() const {
    std::vector<transfer::RanksCopy> found;
    for (const CheckpointCopy& copy : directories) {
        if (!copy.is_empty) found.push_back({copy.id, copy.ranks, copy.rank_count});
    }
    return found;
}

std::vector<Generation> generations_of(const JobTable& table, const Job& job) {
    // What has been handed over is preferred, since a rented worker may leave at any moment. Of the ranks that
    // share a directory, the last to hand it over has all of their files.
    const auto difficulty = [&](const CheckpointCopy& copy) {
        return std::pair(reach_of(table, copy), copy.stash.empty());
    };
    std::map<std::pair<int, int>, std::map<int, const CheckpointCopy*>, std::greater<>> by_newness_and_rank;
    for (const CheckpointCopy& copy : job.copies) {
        if (copy.is_dropped) continue;
        const CheckpointCopy*& best = by_newness_and_rank[copy.newness()][copy.ranks.front()];
        if (best == nullptr || difficulty(copy) <= difficulty(*best)) best = &copy;
    }
    std::vector<Generation> generations;
    for (const auto& [newness, by_rank] : by_newness_and_rank) {
        Generation generation{newness.second};
        int64_t ranks = 0;
        for (const auto& [rank, copy] : by_rank) {
            generation.directories.push_back(*copy);
            generation.reach = std::max(generation.reach, reach_of(table, *copy));
            ranks += std::ssize(copy->ranks);
        }
        if (ranks == generation.directories.front().rank_count) generations.push_back(std::move(generation));
    }
    return generations;
}

std::optional<Generation> final_generation_of(const JobTable& table, const Job& job) {
    std::vector<Generation> generations = generations_of(table, job);
    if (generations.empty() || generations.front().directories.front().is_missed) return std::nullopt;
    return std::move(generations.front());
}

int attempt_of(const Job& job, const Generation& generation) {
    return static_cast<int>(std::ranges::count_if(job.attempts, [&](const Attempt& attempt) {
        return attempt.first_launch() <= generation.directories.front().written_by;
    }));
}

Resumption find_resumption(const JobTable& table, const Job& job) {
    const bool has_slices = request_of(job, *table.batch(job.batch)).slices > 1;
    Resumption resumption;
    std::vector<Generation> generations = generations_of(table, job);
    const auto writer_of = [&](size_t index) { return generations[index].directories.front().written_by; };
    for (size_t index = 0; index < generations.size(); ++index) {
        Generation& generation = generations[index];
        if (generation.reach == Reach::now) {
            resumption.from = std::move(generation);
            break;
        }
        // Its attempt never ran, so the one that it was made from has the same files.
        if (index + 1 < generations.size() && writer_of(index + 1) == writer_of(index)) continue;
        const bool is_worth_waiting_for =
            !generation.directories.front().is_missed && (has_slices || generation.reach == Reach::soon);
        if (is_worth_waiting_for && !resumption.awaited) resumption.awaited = generation;
        resumption.missed.push_back(std::move(generation));
    }
    return resumption;
}

std::string describe_obstacle(const JobTable& table, const Job& job, const Generation& generation) {
    const auto hardest = std::ranges::max_element(generation.directories, {},
                                                  [&](const CheckpointCopy& copy) { return reach_of(table, copy); });
    return fmt::format("the checkpoints of attempt {} are {}", attempt_of(job, generation),
                       describe_whereabouts(table, *hardest));
}

}  // namespace berth::core
