#include "api/requests.h"

#include "base/json_mapping.h"

BERTH_JSON(berth::api::Submission);
BERTH_JSON(berth::api::JobChange);
BERTH_JSON(berth::api::RerunRequest);
BERTH_JSON(berth::api::WorkerChange);
BERTH_JSON(berth::api::TokenRequest);
BERTH_JSON(berth::api::BackupRequest);
BERTH_JSON(berth::api::StopRequest);
BERTH_JSON(berth::api::ExecRequest);
