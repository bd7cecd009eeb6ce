// From the ways in which users name jobs to their ids.
#pragma once

#include "client/client.h"

namespace berth {

// As parse_ids(), and `last` among them stands for the caller's latest submission. Only that needs the server.
IdRanges resolve_ids(std::string_view text);

// The ids that a query to /v1/ids selects. There may be none.
IdRanges ids_matching(Client& client, const net::Fields& query);

}  // namespace berth
