#include <array>

#include "model/request.h"
#include "pool/slurm_output.h"

namespace berth::pool {
namespace {

// A state that is not known counts as running: it then takes a place under the cap, and is never cancelled.
std::pair<Phase, Fate> meaning_of(const std::string& state) {
    const auto among = [&](const Strings& states) { return contains(states, state); };
    if (among({"PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"})) {
        return {Phase::pending, {}};
    }
    if (among({"COMPLETING", "STAGE_OUT"})) return {Phase::ending, {}};
    if (among({"COMPLETED"})) return {Phase::ended, Fate::completed};
    if (among({"TIMEOUT", "DEADLINE"})) return {Phase::ended, Fate::out_of_time};
    if (among({"CANCELLED", "PREEMPTED", "REVOKED"})) return {Phase::ended, Fate::taken_away};
    if (among({"FAILED", "BOOT_FAIL", "NODE_FAIL", "OUT_OF_MEMORY"})) return {Phase::ended, Fate::failed};
    return {Phase::running, {}};
}

bool is_job_id(std::string_view text) {
    return !text.empty() && text.find_first_not_of("0123456789_") == std::string_view::npos && text[0] != '_';
}

// An allocation of N nodes has a name that ends in xN, and is listed once for each of its workers.
std::vector<Listed> parse_line(std::string_view line, std::string_view prefix) {
    std::array<std::string, 4> fields;
    for (auto& field : fields) {
        const size_t bar = line.find('|');
        if (bar == std::string_view::npos) return {};
        field = trim(line.substr(0, bar));
        line.remove_prefix(bar + 1);
    }
    const auto& [id, index, state, reason] = fields;
    const Strings numbers = line.starts_with(prefix) ? split(line.substr(prefix.size()), "x") : Strings();
    if (numbers.empty() || numbers.size() > 2) return {};
    const auto first = to_integer(numbers[0]);
    const int64_t nodes = numbers.size() == 2 ? to_integer(numbers[1]).value_or(0) : 1;
    const int64_t task = to_integer(index).value_or(0);
    if (!first || !is_job_id(id) || std::min(*first, task) < 0 || std::max(*first, task) > (1LL << 40)) return {};
    const auto [phase, fate] = meaning_of(state);
    const bool has_reason = !reason.empty() && reason != "None" && (phase == Phase::pending || fate == Fate::failed);
    const std::string status = has_reason ? state + ", " + reason : state;
    std::vector<Listed> workers;
    for (int64_t node = 0; node < std::min<int64_t>(nodes, most_nodes); ++node)
        workers.push_back({*first + task + node, id, phase, status, fate});
    return workers;
}

}  // namespace

std::vector<Listed> parse_squeue(std::string_view output, std::string_view prefix) {
    std::vector<Listed> listing;
    for (const auto& line : split(output, "\n")) {
        std::ranges::move(parse_line(line, prefix), std::back_inserter(listing));
    }
    return listing;
}

std::optional<std::string> parse_sbatch(std::string_view output) {
    constexpr std::string_view wordy = "Submitted batch job ";
    std::optional<std::string> id;
    for (std::string_view line : split(output, "\n")) {
        if (line.starts_with(wordy)) line = line.substr(wordy.size(), line.find(' ', wordy.size()) - wordy.size());
        line = line.substr(0, line.find(';'));
        if (to_integer(line) > 0) id = line;
    }
    return id;
}

}  // namespace berth::pool
