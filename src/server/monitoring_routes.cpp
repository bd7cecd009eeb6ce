#include "server/routes.h"

namespace berth::server {

std::vector<Route> monitoring_routes() { return {}; }

}  // namespace berth::server
