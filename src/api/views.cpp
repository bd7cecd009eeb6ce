#include "api/views.h"

#include "api/protocol.h"
#include "base/json_mapping.h"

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
BERTH_JSON(berth::api::Progress);
BERTH_JSON(berth::api::InputProgress);
BERTH_JSON(berth::api::Changed);
BERTH_JSON(std::vector<berth::api::CardView>);
BERTH_JSON(std::vector<berth::api::WorkerView>);
BERTH_JSON(std::vector<berth::api::PoolView>);
BERTH_JSON(std::vector<berth::api::TokenView>);
BERTH_JSON(berth::api::NewToken);
BERTH_JSON(std::vector<berth::api::UsageRow>);
BERTH_JSON(berth::api::History);
BERTH_JSON(berth::api::ServerStatus);
