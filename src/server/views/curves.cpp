#include "server/views/curves.h"

#include <cmath>

#include "base/json_mapping.h"
#include "server/views/job_views.h"

namespace berth::views {
namespace {

constexpr size_t most_points = 200;

// Reading a report costs about as much as sending this many times its size, which keeps a page to some 20 ms.
constexpr Bytes weight_of_reading = 8;

Curve curve_of(const store::Store& store, const Job& job, const std::string& key, PageBudget& budget) {
    // To parse every report would be slow, so those are thinned first that may have the key. JSON may escape other
    // letters.
    const std::string innermost = key.substr(key.find_last_of("./") + 1);
    const bool is_plain =
        std::ranges::all_of(innermost, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
    const std::string mark = is_plain ? innermost + '"' : "";
    std::vector<Report> candidates;
    int64_t earlier = 0;
    for (const Attempt& attempt : job.attempts) {
        std::vector<Report> reports = store.reports({job.id(), attempt.first_launch()});
        for (Report& report : reports) {
            budget.spend(weight_of_reading * std::ssize(report.json));
            if (report.json.find(mark) != std::string::npos)
                candidates.push_back({earlier + report.number, std::move(report.json)});
        }
        earlier += reports.empty() ? 0 : reports.back().number;
    }
    Curve curve{job.id()};
    const size_t stride = candidates.size() / most_points + 1;
    for (size_t due = 0, i = 0; i < candidates.size(); ++i) {
        if (i < due && i + 1 < candidates.size()) continue;
        const auto values = values_of_results(candidates[i].json);
        const auto value = std::ranges::find(values, key, &ResultValue::key);
        if (value == values.end()) continue;
        curve.reports.push_back(candidates[i].number);
        curve.values.push_back(std::isfinite(value->number.value_or(NAN)) ? value->number : std::nullopt);
        due = i + stride;
    }
    return curve;
}

}  // namespace

std::vector<Curve> view_curves(const core::State& state, const core::Caller& reader, const Selection& selection,
                               const std::string& key, std::optional<JobId>& next) {
    std::vector<Curve> curves;
    PageBudget budget;
    next = each_selected_job(state, selection, budget, [&](const Batch& batch, const Job& run, JobId /*id*/) {
        if (!run.has_results || !may_read_log(reader, batch)) return;
        if (Curve curve = curve_of(state.store(), run, key, budget); !curve.reports.empty())
            curves.push_back(std::move(curve));
    });
    return curves;
}

}  // namespace berth::views

BERTH_JSON(std::vector<berth::views::Curve>);
