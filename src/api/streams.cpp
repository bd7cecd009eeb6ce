#include "api/streams.h"

#include "base/json_mapping.h"

BERTH_JSON(berth::api::StreamToServer);
BERTH_JSON(berth::api::StreamToWorker);
BERTH_JSON(berth::api::FileTask);
