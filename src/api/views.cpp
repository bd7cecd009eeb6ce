#include "api/views.h"

#include "api/protocol.h"
#include "base/json_mapping.h"

namespace berth::api {

void UsageRow::add(const UsageRow& part) {
    attempts += part.attempts;
    for (const auto member : {&UsageRow::gpu_hours, &UsageRow::cpu_hours, &UsageRow::measured_hours,
                              &UsageRow::claimed_gib_hours, &UsageRow::used_gib_hours}) {
        this->*member += part.*member;
    }
    for (const auto member : {&UsageRow::idle_gpu_hours, &UsageRow::capacity_share}) {
        if (const auto more = part.*member) this->*member = (this->*member).value_or(0) + *more;
    }
}

QueueRow row_of(const JobView& job) {
    std::vector<RawText> argv;
    for (const std::string& word : job.command) argv.push_back({word});
    std::string title = title_of(job.name, argv);
    // A name would hide which of a sweep's jobs this is.
    for (const auto& [key, value] : job.sweep) {
        const std::string setting = fmt::format("{}={}", key, value);
        if (!job.name.empty() && !contains(split(job.name, " "), setting)) title += ' ' + setting;
    }
    return {job.id,
            job.id,
            {{code_of(job.state), 1}},
            title,
            job,
            job.notes.empty() ? std::nullopt : std::optional(NotedJob{job.id, job.notes}),
            {},
            job.estimated_end};
}

}  // namespace berth::api

BERTH_JSON(berth::Why);
BERTH_JSON(berth::Event);
BERTH_JSON(berth::Strings);
BERTH_JSON(std::vector<berth::Event>);
BERTH_JSON(std::vector<berth::RawText>);
BERTH_JSON(berth::api::Submitted);
BERTH_JSON(berth::api::JobView);
BERTH_JSON(std::vector<berth::api::JobView>);
BERTH_JSON(berth::api::Samples);
BERTH_JSON(berth::api::QueueView);
BERTH_JSON(std::vector<berth::api::JobResults>);
BERTH_JSON(std::vector<berth::api::ReportView>);
BERTH_JSON(berth::api::Progress);
BERTH_JSON(berth::api::InputProgress);
BERTH_JSON(berth::api::Changed);
BERTH_JSON(std::vector<berth::api::CardView>);
BERTH_JSON(std::vector<berth::api::WorkerView>);
BERTH_JSON(std::vector<berth::api::PoolView>);
BERTH_JSON(std::vector<berth::api::TokenView>);
BERTH_JSON(berth::api::NewToken);
BERTH_JSON(std::vector<berth::api::UsageRow>);
BERTH_JSON(std::vector<berth::api::WhoRow>);
BERTH_JSON(std::vector<berth::api::FilesRow>);
BERTH_JSON(berth::api::History);
BERTH_JSON(berth::api::ServerStatus);
BERTH_JSON(berth::api::SelectedIds);
