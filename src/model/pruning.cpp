#include "model/pruning.h"

#include <cmath>

#include "base/error.h"

namespace berth {
namespace {

constexpr size_t longest_pruning_key = 1024;

std::optional<double> number_in(const std::vector<ResultValue>& report, std::string_view key) {
    auto value = std::ranges::find(report, key, &ResultValue::key);
    if (value == report.end())
        value = std::ranges::find_if(report, [&](const auto& each) { return equal_ignoring_case(each.key, key); });
    return value == report.end() ? std::nullopt : value->number;
}

std::vector<double> position_in(const std::vector<ResultValue>& report) {
    std::vector<double> position;
    for (const char* key : {"epoch", "step"}) {
        if (const auto number = number_in(report, key); number && std::isfinite(*number)) position.push_back(*number);
    }
    return position;
}

}  // namespace

int64_t PruneRule::reports_at(size_t step) const {
    int64_t count = first_step;
    while (step-- > 0) count *= pruning_factor;
    return count;
}

std::optional<PruneRule> parse_prune_rule(std::string_view text, std::optional<int64_t> first_step) {
    text = trim(text);
    if (text.empty() || equal_ignoring_case(text, "none")) {
        if (first_step) fail(Fault::usage, "--prune-after needs --prune KEY");
        return std::nullopt;
    }
    const size_t colon = text.rfind(':');
    const std::string direction = colon == std::string_view::npos ? "min" : lower(trim(text.substr(colon + 1)));
    PruneRule rule{std::string(trim(text.substr(0, colon))), direction == "max", first_step.value_or(pruning_factor)};
    if (rule.key.empty() || rule.key.size() > longest_pruning_key || (direction != "min" && direction != "max"))
        fail(Fault::usage, "--prune: '{:.100}' is not like loss, or accuracy:max", text);
    if (rule.first_step < 1 || rule.first_step > latest_first_step)
        fail(Fault::usage, "--prune-after must be from 1 to {}", latest_first_step);
    return rule;
}

void Standing::take(const PruneRule& rule, const std::vector<ResultValue>& report) {
    const auto value = number_in(report, rule.key);
    if (!value) return;
    std::vector<double> now_at = position_in(report);
    if (may_repeat && !now_at.empty() && now_at <= position) return;
    may_repeat = false;
    position = std::move(now_at);
    ++reports;
    if (values.size() < most_pruning_steps && reports == rule.reports_at(values.size()))
        values.push_back(std::isfinite(*value) ? value : std::nullopt);
}

Standing Standing::for_next_attempt(bool has_checkpoints) const {
    return {has_checkpoints || !position.empty() ? reports : 0, values, position, !position.empty()};
}

bool is_promoted(int64_t better, int64_t arrivals) {
    return arrivals < pruning_factor || better < arrivals / pruning_factor;
}

}  // namespace berth
