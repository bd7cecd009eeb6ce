#pragma once

#include "net/http_server.h"
#include "store/store.h"

namespace berth::server {

// Copies the database to a new file in steps, between which the server goes on working.
void take_backup(net::Loop& loop, store::Store& store, const os::Path& file, net::Respond respond);

}  // namespace berth::server
