#include "server/routes/routes.h"
#include "server/views/approvals.h"
#include "server/views/metrics.h"

namespace berth::server {
namespace {

Reply show_metrics(const Call& call) {
    return net::HttpResponse{.headers = {{"content-type", "text/plain; version=0.0.4; charset=utf-8"}},
                             .body = views::render_metrics(call.state)};
}

Reply list_approvals(const Call& call) {
    std::optional<JobId> next;
    const auto approvals = views::view_approvals(call.state, call.number("from", 1, last_possible_id).value_or(1),
                                                 call.number("limit", 1, 1000).value_or(100), next);
    return json(approvals, next);
}

}  // namespace

std::vector<Route> monitoring_routes() {
    return {{"GET", "/metrics", show_metrics}, {"GET", "/v1/approvals", list_approvals, "from limit"}};
}

}  // namespace berth::server
