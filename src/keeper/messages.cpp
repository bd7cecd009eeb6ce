#include "keeper/messages.h"

#include "base/json_mapping.h"

BERTH_JSON(berth::keeper::Order);
BERTH_JSON(berth::keeper::Report);
