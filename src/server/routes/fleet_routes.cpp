// Workers, cards and pools.
#include "server/routes/routes.h"
#include "server/views/fleet_views.h"
#include "server/views/who.h"

namespace berth::server {
namespace {

Reply list_workers(const Call& call) {
    return json(views::view_workers(call.state, call.caller.user));
}
Reply list_cards(const Call& call) {
    return json(views::view_cards(call.state, call.caller.user));
}
Reply list_holders(const Call& call) {
    return json(views::view_who(call.state));
}

Reply list_pools(const Call& call) {
    return json(views::view_pools(call.state));
}

Reply change_worker(const Call& call, core::State& state) {
    state.roster.change(call.caller, call.path_values.at(0), parse_code<api::WorkerAction>(call.path_values.at(1)),
                        call.body<api::WorkerChange>());
    return done();
}

Reply resume_pool(const Call& call, core::State& state) {
    state.pools.resume(call.caller, call.path_values.at(0));
    return done();
}

}  // namespace

std::vector<Route> fleet_routes() {
    return {{"GET", "/v1/workers", list_workers}, {"POST", "/v1/workers/{name}/{action}", change_worker},
            {"GET", "/v1/gpus", list_cards},      {"GET", "/v1/who", list_holders},
            {"GET", "/v1/pools", list_pools},     {"POST", "/v1/pools/{name}/resume", resume_pool}};
}

}  // namespace berth::server
