#include "core/tokens.h"
#include "os/machine.h"
#include "server/routes.h"
#include "views/fleet_views.h"
#include "views/history.h"
#include "views/usage.h"

namespace berth::server {
namespace {

constexpr int64_t events_per_page = 1000;
constexpr int64_t events_searched_per_page = 100'000;

Reply done() {
    return net::json_response("{}");
}

Reply deferred(std::function<void(net::Respond)> work) {
    Reply reply;
    reply.later = std::move(work);
    return reply;
}

Reply list_workers(const Call& call) {
    return json(views::view_workers(call.state));
}
Reply list_cards(const Call& call) {
    return json(views::view_cards(call.state));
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

Reply show_usage(const Call& call) {
    const Time since = call.state.now() - parse_duration(call.request.parameter("since").value_or("30d"));
    std::optional<JobId> next;
    const auto rows = views::view_usage(call.state, since, call.number("from", 1, last_possible_id).value_or(1), next);
    return json(rows, next);
}

Reply show_history(const Call& call) {
    std::optional<JobId> next;
    const auto history =
        views::view_history(call.state, call.caller, call.number("from", 1, last_possible_id).value_or(1), next);
    return json(history, next);
}

// The next-page header is always there, so that a follower can go on; a page past the newest event is empty.
Reply list_events(const Call& call) {
    const store::Store& store = call.state.store();
    const auto named = call.request.parameter("job");
    const IdRanges jobs = named ? parse_ids(*named) : IdRanges();
    const int64_t newest = store.last_event();
    const auto tail = call.number("tail", 0, INT32_MAX);
    int64_t from = call.number("from", 1, last_possible_id).value_or(tail ? newest - *tail + 1 : 1);
    from = std::max<int64_t>({from, store.first_event(), 1});
    if (!call.request.parameter("from")) call.state.jobs.require_known(jobs);
    if (from > newest && call.may_wait && !tail) {
        Reply reply;
        reply.ready = [](const core::State& /*state*/, const core::Outbox* outbox) { return outbox->has_events; };
        return reply;
    }
    const int64_t window = named && count_ids(jobs) == 1 ? events_searched_per_page : events_per_page;
    auto events = store.events_after(
        from - 1, window, named ? std::optional(IdRange{jobs.front().first, jobs.back().last}) : std::nullopt);
    std::erase_if(events, [&](const Event& event) {
        return named &&
               std::ranges::none_of(jobs, [&](IdRange ids) { return ids.overlaps({*event.first_id, *event.last_id}); });
    });
    return json(events, std::min(from + window, newest + 1));
}

Reply list_tokens(const Call& call) {
    return json(core::list_tokens(call.state, call.caller));
}

Reply create_token(const Call& call, core::State& state) {
    net::Invitation invitation = call.controls.invitation();
    invitation.secret = os::random_hex(24);
    const std::string name =
        core::add_token(state, call.caller, call.body<api::TokenRequest>(), net::sha256_hex(invitation.secret));
    return json(api::NewToken{name, invitation.text()});
}

Reply revoke_token(const Call& call, core::State& state) {
    const std::string& name = call.path_values.at(0);
    core::revoke_token(state, call.caller, name);
    return deferred([&controls = call.controls, name](const net::Respond& respond) {
        controls.revoke_sessions(name);
        respond(done().response);
    });
}

Reply show_status(const Call& call) {
    api::ServerStatus status = call.controls.status();
    status.user = call.caller.user;
    status.admin = call.caller.admin;
    const core::JobTable& jobs = call.state.jobs;
    status.running = jobs.count_unfinished(JobState::running);
    status.waiting = jobs.count_unfinished(JobState::queued) + jobs.count_unfinished(JobState::held);
    return json(status);
}

Reply stop_server(const Call& call) {
    core::require_admin(call.caller, "stop the server");
    return deferred([&controls = call.controls, caller = call.caller,
                     kill = call.body<api::StopRequest>().kill](const net::Respond& respond) {
        respond(done().response);
        controls.stop(caller, kill);
    });
}

Reply reload_config(const Call& call) {
    core::require_admin(call.caller, "reload the config");
    return deferred(std::bind_front(&Controls::reload, &call.controls, call.caller));
}

// The file is written with the server's rights, and holds every user's environment.
Reply back_up(const Call& call) {
    if (call.caller.user != call.state.identity().machine.account || !call.request.peer_uid) {
        fail(Fault::forbidden, "only {} may take a backup, on {}", call.state.identity().machine.account,
             call.state.identity().machine.host);
    }
    const os::Path file = call.body<api::BackupRequest>().file.bytes;
    if (!file.is_absolute()) fail(Fault::usage, "file must be an absolute path");
    return deferred(std::bind_front(&Controls::back_up, &call.controls, file));
}

}  // namespace

std::vector<Route> server_routes() {
    return {{"GET", "/v1/workers", list_workers},
            {"POST", "/v1/workers/{name}/{action}", change_worker},
            {"GET", "/v1/gpus", list_cards},
            {"GET", "/v1/pools", list_pools},
            {"POST", "/v1/pools/{name}/resume", resume_pool},
            {"GET", "/v1/usage", show_usage},
            {"GET", "/v1/history", show_history},
            {"GET", "/v1/events", list_events},
            {"GET", "/v1/tokens", list_tokens},
            {"POST", "/v1/tokens", create_token},
            {"DELETE", "/v1/tokens/{name}", revoke_token},
            {"GET", "/v1/server", show_status},
            {"POST", "/v1/server/stop", stop_server},
            {"POST", "/v1/server/reload", reload_config},
            {"POST", "/v1/server/backup", back_up}};
}

}  // namespace berth::server
