// The JSON of what the core keeps in the store's records.
#include "base/json_mapping.h"
#include "core/tokens.h"
#include "core/vram_auto.h"
#include "sched/accounts.h"

BERTH_JSON(berth::core::Estimate);
BERTH_JSON(berth::sched::PastUse);
BERTH_JSON(berth::api::TokenView);
